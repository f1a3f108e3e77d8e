# Two clusters from one template. A change to it reaches the canary first, and the other once that has been healthy for a minute.
apiVersion: muster.dev/v1
kind: ClusterTemplate
metadata:
  name: standard
spec:
  cluster:
    controlPlane: {count: 1}
    workers:
      - {name: general, count: 1}
  locked: [controlPlane]
  rollout:
    waves:
      - {name: canary, selector: {matchLabels: {stage: canary}}, soak: 1m}
      - {name: rest, atOnce: 10}
---
apiVersion: muster.dev/v1
kind: Cluster
metadata:
  name: canary
  labels: {stage: canary}
spec:
  template: standard
---
apiVersion: muster.dev/v1
kind: Cluster
metadata:
  name: shop
spec:
  template: standard
  workers:
    - {name: general, autoscale: {min: 1, max: 2}}
