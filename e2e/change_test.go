package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

func smallCluster(workers, standby int, more string) string {
	return fmt.Sprintf(`
apiVersion: muster.dev/v1
kind: Cluster
metadata: {name: small}
spec:
  controlPlane: {count: 1}
  workers: [{name: general, count: %d, standby: %d}]
%s`, workers, standby, more)
}

// TestClusterChanges is about a real cluster that is not as its spec says, and how it gets there or says why not.
func TestClusterChanges(whole *testing.T) {
	t := newStory(whole)
	l := realLab(t, 2)
	const more = "  manifests: [{secret: addons}]"
	var k shell

	t.step("a program that keeps failing is named, with its log", func() {
		l.on("h1", "ip link set lo up; setsid busybox httpd -p 127.0.0.1:2381 -h /tmp </dev/null >/dev/null 2>&1")
		failed := l.feed(smallCluster(0, 1, "")).tryMuster("apply", "-f", "-", "--wait", "--timeout", "15s")
		l.refused(failed, 1, "h1", "etcd keeps exiting", "address already in use")
		l.on("h1", "kill $(pidof busybox)")
		l.apply(smallCluster(0, 1, ""), "--wait", "--timeout", "4m")
		k = l.tenant("small")
	})

	t.step("a standby holds the files and runs nothing, and without workers pods run on the control plane", func() {
		if running := l.on("h2", "pidof containerd kubelet balancer || true"); running != "" || l.host("h2").Status.Progress.Step != "standing by" {
			t.Errorf("the standby runs %q: %+v", running, l.host("h2").Status.Progress)
		}
		k.kubectl("run", "first", "--image", "localhost/busybox:lab", "--", "sleep", "1000")
		k.kubectl("wait", "--for", "condition=Ready", "pod/first", "--timeout", "2m")
	})

	t.step("growing uses the standby, and manifests are taken up without a restart", func() {
		before := l.on("h1", "pidof etcd kube-apiserver kubelet")
		l.apply(smallCluster(1, 0, more))
		says(t, `Secret "addons"`, func() result { return l.tryMuster("describe", "cluster", "small") })
		l.apply(addons)
		l.apply(smallCluster(1, 0, more), "--wait", "--timeout", "4m")
		k.kubectl("-n", "shop", "rollout", "status", "deployment/web", "--timeout", "2m")
		if after := l.on("h1", "pidof etcd kube-apiserver kubelet"); after != before {
			t.Errorf("the control plane's processes were %s and are %s", before, after)
		}
		if host := k.kubectl("-n", "shop", "get", "pods", "-o", "jsonpath={.items[0].spec.nodeName}"); host != "h2" {
			t.Fatalf("the pod is on %s, not on the worker", host)
		}
	})

	t.step("a growth that does not fit changes nothing", func() {
		l.refused(l.feed(smallCluster(2, 0, more)).tryMuster("apply", "-f", "-", "--wait"), 1, "general")
		l.muster("wait", "cluster/small", "--for", "condition=Ready", "--timeout", "1s")
	})

	t.step("shrinking drains, and names the pod and the budget that hold it up", func() {
		l.apply(smallCluster(0, 0, more))
		says(t, "disruption budget keep-web", func() result {
			return l.tryMuster("get", "cluster", "small", "-o", "jsonpath={.status.conditions[*].message}")
		})
		if phase := l.host("h2").Status.Phase; phase != api.HostClaimed {
			t.Fatalf("the worker is %s before its drain has finished", phase)
		}
		k.kubectl("-n", "shop", "delete", "pdb", "keep-web")
		l.apply(smallCluster(0, 0, more), "--wait", "--timeout", "4m")
		l.awaitPhase("h2", api.HostAvailable)
		if nodes := k.kubectl("get", "nodes", "-o", "name"); strings.Contains(nodes, "h2") {
			t.Errorf("the Nodes are %s", nodes)
		}
		k.kubectl("-n", "shop", "wait", "deployment/web", "--for", "jsonpath={.status.readyReplicas}=1", "--timeout", "2m")
	})
}

// addons has its namespace last, as a directory of files joined in the order of their names might.
const addons = `
apiVersion: v1
kind: Secret
metadata: {name: addons}
stringData:
  shop.yaml: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          terminationGracePeriodSeconds: 1
          containers: [{name: web, image: "localhost/busybox:lab", command: [sleep, "1000"]}]
    ---
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: {name: keep-web, namespace: shop}
    spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}
    ---
    # nothing here
    ---
    apiVersion: v1
    kind: Namespace
    metadata: {name: shop}
`
