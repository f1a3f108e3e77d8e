apiVersion: apps/v1
kind: StatefulSet
metadata: {name: muster}
spec:
  replicas: 3
  serviceName: muster
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: manager}
  template:
    metadata:
      labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: manager}
    spec:
      # Without a grace period, a replica on a dead node is replaced at once. It displaces its old self, whose writes are fenced.
      terminationGracePeriodSeconds: 0
      tolerations:
        - {key: node.kubernetes.io/unreachable, effect: NoExecute, operator: Exists, tolerationSeconds: 30}
        - {key: node.kubernetes.io/not-ready, effect: NoExecute, operator: Exists, tolerationSeconds: 30}
      # Replicas keep apart where they can, and share a node where they must.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: manager}
      automountServiceAccountToken: false
      # Services' variables would start with MUSTER_, as the flags' do.
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: manager
          image: muster
          args: [server]
          envFrom:
            - configMapRef: {name: muster}
          env:
            - {name: MUSTER_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: MUSTER_ADVERTISE, value: "$(POD_IP):7443"}
            - {name: MUSTER_ENCRYPTION_KEY_FILE, value: /etc/muster/encryption.key}
          ports:
            - {name: api, containerPort: 7443}
          # There is no liveness probe: a manager waits for a store that is away, and a restart would not bring that back.
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 4
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /var/lib/muster/server}
            - {name: secrets, mountPath: /etc/muster, readOnly: true}
      volumes:
        - {name: secrets, secret: {secretName: muster, defaultMode: 0440}}
  # Snapshots and the site's backups are here, and must outlast the pods. A replica that starts empty copies the files from the others.
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
---
# The front door's way to its first manager. It learns the others from that one.
apiVersion: v1
kind: Service
metadata: {name: muster}
spec:
  selector: {app.kubernetes.io/name: muster, app.kubernetes.io/component: manager}
  ports:
    - {name: api, port: 7443}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: muster}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: manager}
