apiVersion: apps/v1
kind: Deployment
metadata: {name: muster-front-door}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: front-door}
  template:
    metadata:
      labels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: front-door}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: muster, app.kubernetes.io/component: front-door}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: front-door
          image: muster
          args: [gateway, --listen, ":8443", --server, "https://muster:7443"]
          ports:
            - {name: api, containerPort: 8443}
          # The probe passes through to a manager.
          readinessProbe:
            httpGet: {path: /healthz, port: api, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 6
          resources:
            requests: {cpu: 50m, memory: 64Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Service
metadata: {name: muster-front-door}
spec:
  type: NodePort
  selector: {app.kubernetes.io/name: muster, app.kubernetes.io/component: front-door}
  ports:
    - {name: api, port: 443, targetPort: api, nodePort: 32443}
