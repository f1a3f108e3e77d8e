# A claim on the default StorageClass, and a pod that adds a line to it at each start. Apply with kubectl.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: diary
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: diarist
spec:
  terminationGracePeriodSeconds: 1
  securityContext: {runAsUser: 1000, fsGroup: 2000}
  volumes:
    - name: diary
      persistentVolumeClaim: {claimName: diary}
  containers:
    - name: write
      image: localhost/busybox:lab
      command: [sh, -c, 'echo started >>/data/diary && cat /data/diary && exec sleep 86400']
      volumeMounts:
        - {name: diary, mountPath: /data}
