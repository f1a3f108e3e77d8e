# A group with labels, a taint and kubelet settings. Its Nodes also get their Hosts' label rack.
apiVersion: muster.dev/v1
kind: Cluster
metadata:
  name: demo
spec:
  controlPlane:
    count: 1
  workers:
    - name: web
      count: 1
      spread: {key: rack}
      nodeLabels: {tier: web, node-role.kubernetes.io/web: ""}
      taints:
        - {key: dedicated, value: web, effect: PreferNoSchedule}
      runtimeHandlers: [{name: crun, options: {BinaryName: /usr/local/bin/crun}}]
      kubelet:
        maxPods: 200
        systemReserved: {cpu: 100m, memory: 256Mi}
        config: {containerLogMaxSize: 50Mi, serializeImagePulls: false}
        evictionHard: {memory.available: 200Mi}
        allowedUnsafeSysctls: [net.core.somaxconn]
        extraArgs: {image-gc-high-threshold: "99"}
