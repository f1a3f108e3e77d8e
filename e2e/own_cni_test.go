package e2e

import (
	"fmt"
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
	lookUp := func(server string) func() result {
		return func() result {
			return k.tryKubectl("exec", "asker", "--", "sh", "-c", "timeout 3 nslookup -type=a kubernetes.default.svc.cluster.local "+server+" && echo done")
		}
	}
	says(t, "Address: 10.96.0.1\n", lookUp("169.254.20.10"))
	l.says(k.kubectl("exec", "asker", "--", "cat", "/etc/resolv.conf"), "nameserver 10.96.0.10\nnameserver 169.254.20.10")
	k.kubectl("wait", "--for", "condition=Ready", "pod/asker", "--timeout", patience.String())
	l.muster("host", "check", "h1")

	// These rules do what a CNI would: they serve kube-dns from its endpoints, and enforce the policy that allows only its pods.
	l.on("h1", fmt.Sprintf(`nft -f - <<END
table ip own {
	chain services { type nat hook prerouting priority dstnat; ip daddr 10.96.0.10 dnat to %[2]s; }
	chain hairpin { type nat hook postrouting priority srcnat; ct status dnat masquerade; }
	chain egress { type filter hook prerouting priority filter; ip saddr %[1]s ip daddr %[3]s th dport 53 accept; ip saddr %[1]s drop; }
}
END`, k.kubectl("get", "pod", "asker", "-o", "jsonpath={.status.podIP}"),
		k.kubectl("get", "endpointslices", "-n", "kube-system", "-l", "kubernetes.io/service-name=kube-dns", "-o", "jsonpath={..addresses[0]}"),
		k.kubectl("get", "pods", "-n", "kube-system", "-l", "k8s-app=kube-dns", "-o", "jsonpath={.items[?(@.status.hostIP!=@.status.podIP)].status.podIP}")))
	says(t, "Address: 10.96.0.1\n", lookUp("10.96.0.10"))
	if past := lookUp("169.254.20.10")(); past.err() == nil {
		t.Errorf("the policy lets the pod reach its node: %s", past)
	}
	if links := l.on("h1", "ls /sys/class/net"); !strings.Contains(links, "own0") || strings.Contains(links, "muster0") {
		t.Errorf("the links are %s", links)
	}

	l.muster("delete", "cluster", "own")
	if left := l.on("h1", "ls /etc/cni/net.d /opt/cni/bin 2>/dev/null | grep -v '^/\\|^$' || true"); left != "" {
		t.Errorf("the next cluster would find %s", left)
	}
}
