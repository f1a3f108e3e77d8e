# For `muster lab up --routed`: a cluster whose addresses go by BGP, and outlive any one rack.
apiVersion: muster.dev/v1
kind: Pool
metadata:
  name: routed
spec:
  use: endpoints
  announce: bgp
  ranges: [10.77.0.192/27, "fd77:10:77::b:0/112"]
---
apiVersion: muster.dev/v1
kind: Cluster
metadata:
  name: demo
spec:
  controlPlane:
    count: 3
    spread: {key: rack}
  ingress: {enabled: true}
