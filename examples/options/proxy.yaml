# Image pulls and the API server's calls to the outside go through a proxy with a password:
#   kubectl --kubeconfig ~/.muster/config create secret generic proxy --from-file username --from-file password
apiVersion: muster.dev/v1
kind: Cluster
metadata:
  name: demo
spec:
  controlPlane:
    count: 1
  proxy:
    http: http://proxy.example:3128
    https: http://proxy.example:3128
    noProxy: [mirror.example]
    authRef: {name: proxy}
