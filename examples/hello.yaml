# An app for a lab cluster, to apply with kubectl. It answers on port 30080 of every node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hello
spec:
  replicas: 2
  selector:
    matchLabels: {app: hello}
  template:
    metadata:
      labels: {app: hello}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: localhost/busybox:lab
          command: [sh, -c, 'echo "Hello from pod $HOSTNAME on host $NODE" >/tmp/index.html && exec httpd -f -p 8080 -h /tmp']
          env:
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
---
apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  type: NodePort
  selector: {app: hello}
  ports:
    - {port: 80, targetPort: 8080, nodePort: 30080}
