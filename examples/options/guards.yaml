# A cluster that cannot be deleted by mistake, and whose hosts go to nobody else until they are reinstalled.
apiVersion: muster.dev/v1
kind: Cluster
metadata:
  name: demo
spec:
  controlPlane:
    count: 1
  deletionProtection: true
  wipe:
    policy: quarantine
    paths: [/var/lib/rook, /srv/scratch]
