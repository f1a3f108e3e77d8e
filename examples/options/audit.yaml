# Each API server logs who did what, on its own host.
apiVersion: muster.dev/v1
kind: Cluster
metadata:
  name: demo
spec:
  controlPlane:
    count: 1
  extraArgs:
    apiServer:
      audit-policy-file: /etc/muster/files/audit.yaml
      audit-log-path: /var/log/kubernetes/audit.log
  files:
    - {name: audit.yaml, secret: audit}
---
apiVersion: v1
kind: Secret
metadata:
  name: audit
stringData:
  audit.yaml: |
    apiVersion: audit.k8s.io/v1
    kind: Policy
    omitStages: [RequestReceived]
    rules:
      - level: None
        userGroups: ["system:nodes", "system:unauthenticated"]
      - level: None
        resources: [{group: coordination.k8s.io}]
      - level: Metadata
