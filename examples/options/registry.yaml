# Images named registry.example/... come from a registry with a private CA and a password:
#   kubectl --kubeconfig ~/.muster/config create secret generic registry --from-file ca.crt --from-file username --from-file password
apiVersion: muster.dev/v1
kind: Cluster
metadata:
  name: demo
spec:
  controlPlane:
    count: 1
  registries:
    registry.example:
      caRef: {name: registry}
      authRef: {name: registry}
