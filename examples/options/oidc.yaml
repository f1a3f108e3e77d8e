# Users log in with ID tokens of https://id.example, whose certificate is of a private CA:
#   kubectl --kubeconfig ~/.muster/config create secret generic id-ca --from-file ca.crt
apiVersion: muster.dev/v1
kind: Cluster
metadata:
  name: demo
spec:
  controlPlane:
    count: 1
  extraArgs:
    apiServer:
      oidc-issuer-url: https://id.example
      oidc-client-id: demo
      oidc-ca-file: /etc/muster/files/id-ca.crt
      oidc-username-prefix: "id:"
      oidc-signing-algs: RS256,ES256
      oidc-groups-claim: groups
      oidc-groups-prefix: "id:"
  files:
    - {name: id-ca.crt, secret: id-ca, key: ca.crt}
  manifests:
    - secret: id-roles
---
apiVersion: v1
kind: Secret
metadata:
  name: id-roles
stringData:
  roles.yaml: |
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: developers-view}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
    subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "id:developers"}]
