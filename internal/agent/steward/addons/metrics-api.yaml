# The marks are those of metrics-server's own chart under its usual name, so that installing that takes the API over.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta1.metrics.k8s.io
  labels: {app.kubernetes.io/managed-by: Helm}
  annotations: {meta.helm.sh/release-name: metrics-server, meta.helm.sh/release-namespace: kube-system}
spec:
  group: metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {name: {{.Name}}, namespace: kube-system, port: 443}
  # Each pod makes its own certificate.
  insecureSkipTLSVerify: true
