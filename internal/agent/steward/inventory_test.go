package steward

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/steward/load"
	"github.com/muster/muster/internal/protocol"
)

func withAddOns(objects ...string) func(*protocol.Node) {
	return func(n *protocol.Node) {
		n.Steward.Prune = true
		n.Steward.Manifests = append(n.Steward.Manifests, protocol.Manifest{Source: "add-ons/a", YAML: []byte(strings.Join(objects, "\n---\n")), IsAddOn: true})
	}
}

func TestAddOnsAreWatchedAndPruned(t *testing.T) {
	t.Parallel()
	c := newRealCluster(t)
	addOns := func(r protocol.ClusterReport) string { return r.Manifests.Reason + " " + r.Manifests.Message }
	configMap := func(name string) string { return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}}" }
	const (
		claim      = "kind: PersistentVolumeClaim, spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
		definition = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: databases.example.com}, spec: {group: example.com, scope: Namespaced,
			names: {kind: Database, plural: databases}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
		deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: tool}, spec: {selector: {matchLabels: {a: b}},
			template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}}`
	)
	stays := withAddOns(configMap("stays"))

	c.step("their health is told", func() {
		c.follow(stays, withAddOns(deployment))
		c.says(addOns, api.ReasonProgressing, "Deployment default/tool is not ready", "kubectl describe deployment.apps tool -n default")
		c.kubectl(`patch deployment tool --subresource status --type merge -p '{"status": {"observedGeneration": 1, "conditions": [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]}}'`)
		c.says(addOns, api.ReasonRefused, "Deployment default/tool has failed")
	})

	c.step("without a template nothing is pruned", func() {
		c.follow(withManifest(configMap("stays")))
		c.settles()
		c.passes(3)
		c.kubectl("get deployment tool")
	})

	c.step("what has left goes, and what is deleted comes back", func() {
		c.restart()
		c.follow(stays)
		c.says(addOns, api.ReasonReady, "1 of 1 objects")
		c.eventuallyPrints("", "get deployments -o name")
		c.kubectl("delete configmap stays")
		c.eventuallyPrints("configmap/stays", "get configmap stays -o name")
	})

	c.step("nothing goes that data would go with, or that is another's", func() {
		c.kubectl("create configmap older")
		c.follow(stays, withAddOns(definition, configMap("older"), "{apiVersion: v1, kind: Namespace, metadata: {name: tools}}", "{apiVersion: v1, metadata: {name: data}, "+claim+"}",
			"{apiVersion: example.com/v1, kind: Database, metadata: {name: db}}", configMap("goes"), configMap("moves"), configMap("taken")))
		c.says(addOns, "PersistentVolumeClaim default/data is not ready")
		owned := func(kind, name, uid string) string {
			return "ownerReferences: [{apiVersion: " + kind + ", name: " + name + ", uid: " + uid + "}]"
		}
		c.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: between, " + owned("example.com/v1, kind: Database", "db", c.kubectl("get database db -o jsonpath={.metadata.uid}")) + "}}")
		c.apply("{apiVersion: v1, metadata: {name: db-0, " + owned("v1, kind: ConfigMap", "between", c.kubectl("get configmap between -o jsonpath={.metadata.uid}")) + "}, " + claim + "}")
		c.stop()
		c.kubectl("delete configmap taken")
		c.kubectl("create configmap taken")
		c.follow(stays, withManifest(configMap("moves")))
		c.says(addOns, api.ReasonReady, "Database default/db", "PersistentVolumeClaim default/data", "Namespace tools", "CustomResourceDefinition databases.example.com", "kubectl delete")
		c.eventuallyPrints("between moves older stays taken", "get configmaps --field-selector metadata.name!=kube-root-ca.crt -o jsonpath={..items[*].metadata.name}")
		c.eventuallyPrints("", "get database/db pvc/data namespace/tools crd/databases.example.com -o jsonpath={..deletionTimestamp}")
		c.kubectl("delete database/db crd/databases.example.com")
		c.kubectl("delete pvc/data namespace/tools --wait=false")
		c.await("the order is noticed", func(r protocol.ClusterReport) bool { return r.Manifests.Message == "1 of 1 objects are ready" })
	})

	c.step("a host that is given back waits for a pod that must not be evicted", func() {
		c.runPod("late", "h3", func(pod *corev1.Pod) {
			if load.Unevictable(pod) == "" {
				t.Error("a pod without a controller may be evicted")
			}
		})
		c.follow(func(n *protocol.Node) {
			n.Peers[2].Leaving, n.Steward.Orders.Remove, n.Steward.Orders.Needless = true, []string{"h3"}, []string{"h3"}
		})
		c.says(why("h3"), "pod default/late came as the host was being given back")
		c.eventuallyPrints("", "get pod late -o jsonpath={.metadata.deletionTimestamp}")
	})
}
