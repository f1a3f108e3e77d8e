package e2e

import (
	"strings"
	"testing"
)

const ownCNI = `
apiVersion: muster.dev/v1
kind: Cluster
metadata: {name: own}
spec:
  controlPlane: {count: 1}
  network: {cni: none, kubeProxy: none, endpoint: {mode: hosts}}
  manifests: [{secret: cni}]
---
apiVersion: v1
kind: Secret
metadata: {name: cni}
stringData:
  cni.yaml: |
    apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: cni, namespace: kube-system}
    spec:
      selector: {matchLabels: {app: cni}}
      template:
        metadata: {labels: {app: cni}}
        spec:
          hostNetwork: true
          tolerations: [{operator: Exists}]
          volumes: [{name: conf, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}]
          containers:
            - name: install
              image: localhost/busybox:lab
              volumeMounts: [{name: conf, mountPath: /conf}]
              command: [sh, -c, 'nc -w 5 127.0.0.1 7445 </dev/null && echo "$CONF" >/conf/own.conflist && sleep 10000']
              env:
                - name: CONF
                  value: '{"cniVersion": "1.0.0", "name": "own", "plugins": [{"type": "bridge", "bridge": "own0", "isDefaultGateway": true,
                    "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}'
`

func TestClusterWithItsOwnCNIBecomesReadyUnaided(t *testing.T) {
	l := realLab(t, 1)
	l.apply(ownCNI, "--wait", "--timeout", "4m")
	if ours := l.on("h1", "pidof kube-proxy || true; ls /etc/cni/net.d"); ours != "own.conflist" {
		t.Errorf("Muster's own parts are there too: %s", ours)
	}
	k := l.tenant("own")
	k.kubectl("run", "asker", "--image", "localhost/busybox:lab", "--", "sleep", "1000")
	says(t, "10.96.0.1", func() result {
		return k.tryKubectl("exec", "asker", "--", "nslookup", "-type=a", "kubernetes.default.svc.cluster.local")
	})
	if links := l.on("h1", "ls /sys/class/net"); !strings.Contains(links, "own0") || strings.Contains(links, "muster0") {
		t.Errorf("the links are %s", links)
	}

	l.muster("delete", "cluster", "own")
	if left := l.on("h1", "ls /etc/cni/net.d /opt/cni/bin 2>/dev/null | grep -v '^/\\|^$' || true"); left != "" {
		t.Errorf("the next cluster would find %s", left)
	}
}
