apiVersion: muster.dev/v1
kind: ClusterTemplate
metadata:
  name: standard
spec:
  cluster:
    controlPlane: {count: 1}
    workers:
      - {name: general, count: {{ .Values.workers }}}
  rollout:
    waves:
      - {name: canary, selector: {matchLabels: {stage: canary}}}
{{- range $name, $stage := .Values.clusters }}
---
apiVersion: muster.dev/v1
kind: Cluster
metadata:
  name: {{ $name | quote }}
  labels: {stage: {{ $stage | quote }}}
spec:
  template: standard
{{- end }}
