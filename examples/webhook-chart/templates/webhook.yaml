{{- $name := .Release.Name }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $authority := genCA $name 3650 }}
{{- $serving := genSignedCert $host nil (list $host) 3650 $authority }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
data:
  serving.pem: {{ print $serving.Cert $serving.Key | b64enc }}
  haproxy.cfg: {{ .Files.Get "haproxy.cfg" | b64enc }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  selector:
    matchLabels: {app: {{ $name | quote }}}
  template:
    metadata:
      labels: {app: {{ $name | quote }}}
      annotations: {certificate: {{ $serving.Cert | sha256sum | quote }}}
    spec:
      volumes:
        - name: config
          secret: {secretName: {{ $name | quote }}}
      containers:
        - name: webhook
          image: {{ .Values.image }}
          command: [haproxy, -f, /etc/webhook/haproxy.cfg]
          volumeMounts:
            - {name: config, mountPath: /etc/webhook}
          readinessProbe:
            tcpSocket: {port: 8443}
            periodSeconds: 1
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  selector: {app: {{ $name | quote }}}
  ports:
    - {port: 443, targetPort: 8443}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}
webhooks:
  - name: owners.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    namespaceSelector:
      matchLabels: {owners: required}
    matchConditions:
      - {name: not-kubernetes-own, expression: 'object.metadata.name != "kube-root-ca.crt"'}
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}
    clientConfig:
      caBundle: {{ $authority.Cert | b64enc }}
      service: {namespace: {{ .Release.Namespace | quote }}, name: {{ $name | quote }}}
