# A plain pod and a ReplicationController for a lab cluster, to apply with kubectl.
apiVersion: v1
kind: Pod
metadata:
  name: solo
  labels: {tier: plain, role: solo}
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: web
      image: localhost/busybox:lab
      command: [sh, -c, 'echo solo >/tmp/index.html && exec httpd -f -p 8080 -h /tmp']
---
apiVersion: v1
kind: ReplicationController
metadata:
  name: herd
  labels: {tier: plain}
spec:
  replicas: 1
  template:
    metadata:
      labels: {role: herd}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: localhost/busybox:lab
          command: [sh, -c, 'echo herd >/tmp/index.html && exec httpd -f -p 8080 -h /tmp']
