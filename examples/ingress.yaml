# The cluster of cluster.yaml with an ingress, and an App that it routes to by host name.
apiVersion: muster.dev/v1
kind: Cluster
metadata:
  name: demo
spec:
  controlPlane:
    count: 3
    spread: {key: rack}
  workers:
    - name: general
      count: 2
  ingress: {enabled: true}
---
apiVersion: muster.dev/v1
kind: App
metadata:
  name: shop
spec:
  cluster: demo
  terminationGracePeriodSeconds: 1
  containers:
    - name: web
      image: localhost/busybox:lab
      command: [sh, -c, 'echo "The shop is open in pod $HOSTNAME" >/tmp/index.html && exec httpd -f -p 8080 -h /tmp']
      ports:
        - {port: 8080, scope: public, host: shop.example.com}
