apiVersion: v1
kind: ServiceAccount
metadata: {name: {{.Name}}, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "muster:metrics"}
rules:
  - {apiGroups: [""], resources: [nodes/metrics], verbs: [get]}
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "muster:metrics"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "muster:metrics"}
subjects: [{kind: ServiceAccount, name: {{.Name}}, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "muster:metrics", namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, name: {{.Name}}, namespace: kube-system}]
---
# Whoever may view pods may see their metrics.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "muster:metrics-reader", labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}
rules: [{apiGroups: [metrics.k8s.io], resources: [nodes, pods], verbs: [get, list, watch]}]
---
apiVersion: v1
kind: Service
metadata: {name: {{.Name}}, namespace: kube-system}
spec:
  selector: {app.kubernetes.io/name: {{.Name}}}
  ports: [{name: https, port: 443, targetPort: 4443, protocol: TCP}]
---
{{template "daemonset" .}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{.Name}}, muster.dev/add-on: metrics}
      annotations: {muster.dev/authority: "{{.Authority}}"}
    spec:
      {{template "pod" .}}
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: metrics-server
          {{template "container" .}}
          args: [--secure-port=4443, --cert-dir=/tmp, --kubelet-preferred-address-types=InternalIP, --metric-resolution=15s]
          resources: {requests: {cpu: 50m, memory: 100Mi}}
          readinessProbe: {httpGet: {path: /readyz, port: 4443, scheme: HTTPS}, periodSeconds: 5, timeoutSeconds: 5}
          volumeMounts:
            {{template "mounts" .}}
            - {name: certificate, mountPath: /tmp}
      volumes:
        {{template "volumes" .}}
        - {name: certificate, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
