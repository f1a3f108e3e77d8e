{{/* The fields that every add-on's DaemonSet has. A new pod starts beside the old one, which ends only once that is ready. */}}
{{define "daemonset" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: {{.Name}}, namespace: kube-system}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: {{.Name}}}}
  minReadySeconds: 2
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
{{- end}}

{{define "pod" -}}
      serviceAccountName: {{.Name}}
      priorityClassName: system-cluster-critical
      enableServiceLinks: false
      tolerations: [{operator: Exists}]
{{- end}}

{{define "container" -}}
          image: {{.Image}}
          imagePullPolicy: Never
          command: [/program]
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end}}

{{define "mounts" -}}
            - {name: program, mountPath: /program, readOnly: true}
            - {name: loader, mountPath: /lib, readOnly: true}
            - {name: loader, mountPath: /lib64, readOnly: true}
{{- end}}

{{define "volumes" -}}
        - {name: program, hostPath: {path: "{{.Dir}}/{{.Program}}", type: File}}
        - {name: loader, hostPath: {path: "{{.Dir}}/{{.LoaderDir}}", type: Directory}}
{{- end}}
