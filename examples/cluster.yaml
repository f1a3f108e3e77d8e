# A highly available cluster: any one control-plane host, or one rack, may fail.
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
