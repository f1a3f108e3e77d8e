# An App for the cluster of cluster.yaml in a lab. It answers on port 8080 of the cluster's address.
apiVersion: muster.dev/v1
kind: App
metadata:
  name: greeter
spec:
  cluster: demo
  replicas: 2
  terminationGracePeriodSeconds: 1
  containers:
    - name: web
      image: localhost/busybox:lab
      command: [sh, -c, 'echo "$GREETING from pod $HOSTNAME" >/tmp/index.html && exec httpd -f -p 8080 -h /tmp']
      env:
        - {name: GREETING, value: Hello}
      ports:
        - {port: 8080, scope: public}
