{{define "entrypoint" -}}
            - --entrypoints.{{.}}.transport.lifecycle.requestacceptgracetimeout=5s
            - --entrypoints.{{.}}.transport.lifecycle.gracetimeout=50s
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{.Name}}, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "muster:ingress"}
rules:
  - {apiGroups: [""], resources: [services, secrets, configmaps, namespaces, nodes], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses, ingressclasses], verbs: [list, watch]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses/status], verbs: [update]}
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses, gateways, httproutes, grpcroutes, tlsroutes, referencegrants, backendtlspolicies]
    verbs: [list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses/status, gateways/status, httproutes/status, grpcroutes/status, tlsroutes/status, backendtlspolicies/status]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "muster:ingress"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "muster:ingress"}
subjects: [{kind: ServiceAccount, name: {{.Name}}, namespace: kube-system}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{.Name}}, namespace: kube-system}
data:
  middlewares.yaml: |
    http:
      middlewares:
        site: {ipAllowList: {sourceRange: [{{range .SiteRanges}}"{{.}}", {{end}}]}}
        # A request that has not reached a pod goes to another.
        retry: {retry: {attempts: 3}}
        # It admits nobody, and so answers by itself.
        loaded: {ipAllowList: {sourceRange: [255.255.255.255/32], rejectStatusCode: 200}}
---
apiVersion: v1
kind: Service
metadata: {name: {{.Name}}, namespace: kube-system}
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  allocateLoadBalancerNodePorts: false
  ipFamilyPolicy: PreferDualStack
  selector: {app.kubernetes.io/name: {{.Name}}}
  ports:
    - {name: web, port: 80, protocol: TCP}
    - {name: websecure, port: 443, protocol: TCP}
    {{- range .Ports}}
    - {name: port-{{.}}, port: {{.}}, protocol: TCP}
    {{- end}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: muster, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}
spec: {controller: traefik.io/ingress-controller}
---
# Traefik answers its ping before it has read the cluster, and clients would then get 404. A pod starts only once it serves this route.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{.Name}}-loaded
  namespace: kube-system
  annotations: {traefik.ingress.kubernetes.io/router.entrypoints: health, traefik.ingress.kubernetes.io/router.middlewares: loaded@file}
spec:
  ingressClassName: muster
  rules: [{http: {paths: [{path: /loaded, pathType: Exact, backend: {service: {name: {{.Name}}, port: {name: web}}}}]}}]
{{- if .Definitions}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: muster}
spec: {controllerName: traefik.io/gateway-controller}
{{- end}}
---
{{template "daemonset" .}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{.Name}}, muster.dev/add-on: ingress}
      annotations: {muster.dev/authority: "{{.Authority}}", muster.dev/site-ranges: "{{.SiteRanges}}"}
    spec:
      {{template "pod" .}}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: muster.dev/ingress, operator: Exists}]}]
      terminationGracePeriodSeconds: 60
      # A Gateway's listener must have the port that Traefik has.
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}, sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: "0"}]}
      containers:
        - name: traefik
          {{template "container" .}}
          args:
            - --global.checknewversion=false
            - --global.sendanonymoususage=false
            - --log.nocolor=true
            - --entrypoints.health.address=:{{.HealthPort}}
            - --ping.entrypoint=health
            - --entrypoints.web.address=:80
            - --entrypoints.web.asdefault=true
            - --entrypoints.web.http.middlewares=retry@file
            {{template "entrypoint" "web"}}
            - --entrypoints.websecure.address=:443
            - --entrypoints.websecure.asdefault=true
            - --entrypoints.websecure.http.tls=true
            - --entrypoints.websecure.http.middlewares=retry@file
            {{template "entrypoint" "websecure"}}
            {{- range .Ports}}
            - --entrypoints.port{{.}}.address=:{{.}}
            {{template "entrypoint" (printf "port%d" .)}}
            {{- end}}
            - --serverstransport.forwardingtimeouts.dialtimeout=2s
            - --providers.file.filename=/config/middlewares.yaml
            - --providers.kubernetesingress.ingressclass=muster
            - --providers.kubernetesingress.allowemptyservices=true
            - --providers.kubernetesingress.strictprefixmatching=true
            - --providers.kubernetesingress.ingressendpoint.publishedservice=kube-system/{{.Name}}
            - --providers.providersthrottleduration=25ms
            {{- if .Definitions}}
            # A tenant's own Traefik has the same controller name, and its chart labels its class.
            - --providers.kubernetesgateway.labelselector=!app.kubernetes.io/name
            - --providers.kubernetesgateway.statusaddress.service.namespace=kube-system
            - --providers.kubernetesgateway.statusaddress.service.name={{.Name}}
            {{- end}}
          resources: {requests: {cpu: 50m, memory: 100Mi}}
          startupProbe: {httpGet: {path: /loaded, port: {{.HealthPort}}}, periodSeconds: 1, timeoutSeconds: 3, failureThreshold: 300}
          readinessProbe: {httpGet: {path: /ping, port: {{.HealthPort}}}, initialDelaySeconds: 3, periodSeconds: 2, timeoutSeconds: 3}
          livenessProbe: {httpGet: {path: /ping, port: {{.HealthPort}}}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
          volumeMounts:
            {{template "mounts" .}}
            - {name: config, mountPath: /config, readOnly: true}
      volumes:
        {{template "volumes" .}}
        - {name: config, configMap: {name: {{.Name}}}}
