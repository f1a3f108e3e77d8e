# For a lab made with --hosts 1 --bare 1: a cluster whose worker is the server that Muster has installed, and an App on it.
apiVersion: muster.dev/v1
kind: Cluster
metadata:
  name: metal
spec:
  controlPlane:
    count: 1
  workers:
    - name: general
      count: 1
      selector: {matchLabels: {lab: bare}}
---
apiVersion: muster.dev/v1
kind: App
metadata:
  name: greeter
spec:
  cluster: metal
  replicas: 1
  terminationGracePeriodSeconds: 1
  containers:
    - name: web
      image: localhost/busybox:lab
      command: [sh, -c, 'echo "Hello from pod $HOSTNAME" >/tmp/index.html && exec httpd -f -p 8080 -h /tmp']
      ports:
        - {port: 8080, scope: public}
