package steward

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

func webhook(kind, resources, client string) string {
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration, metadata: {name: guard}, webhooks: [{
  name: guard.shop.test, admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 4, clientConfig: {%s},
  rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: [%s]}]}]}`, kind, client, resources)
}

func deadWebhook(resources string) string {
	return webhook("Validating", resources, "url: 'https://"+freeAddress()+"'")
}

// rewritingWebhook answers every request with a JSON patch.
func (c *realCluster) rewritingWebhook(resources, patch string) string {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(r.Body).Decode(&review)
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true, Patch: []byte(patch), PatchType: new(admissionv1.PatchTypeJSONPatch)}
		_ = json.NewEncoder(w).Encode(review)
	}))
	c.Cleanup(server.Close)
	return webhook("Mutating", resources, fmt.Sprintf("url: '%s', caBundle: %s", server.URL, base64.StdEncoding.EncodeToString([]byte(pki.CertificatePEM(server.Certificate())))))
}

func policy(resources, allowed string) string {
	return fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: rule}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], operations: ["*"], resources: [%s]}]}, validations: [{expression: %q, message: not here}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: bound}, spec: {policyName: rule, validationActions: [Deny]}}`, resources, allowed)
}

func draining(names ...string) func(*protocol.Node) {
	return func(n *protocol.Node) { n.Steward.Orders.Drain = names }
}

func labelled(key string) func(*protocol.Node) {
	return func(n *protocol.Node) {
		n.Steward.Inside.Groups = map[string]protocol.GroupMarks{"general": {Labels: map[string]string{key: "yes"}}}
	}
}

func withManifest(text string) func(*protocol.Node) {
	return func(n *protocol.Node) {
		n.Steward.Manifests = append(n.Steward.Manifests, protocol.Manifest{Source: "add-ons/a", YAML: []byte(text)})
	}
}

func withApp(n *protocol.Node) { n.Steward.Apps = []protocol.App{order("uid", 1, "web:1")} }

func ownCNI(n *protocol.Node) { n.Network.OwnCNI = true }

const tools = `
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: hunter2}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: tools, namespace: ignored, annotations: null, creationTimestamp: null}, status: {}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: tool, namespace: tools}, spec: {paused: false, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
  spec: {containers: [{name: c, image: tool, args: [], resources: {limits: {cpu: 0.5, memory: 1024Mi}}, ports: [{containerPort: 80}]}]}}}}`

// runPod puts a pod on a node as a scheduler and a kubelet would.
func (c *realCluster) runPod(name, node string, change func(*corev1.Pod)) {
	pods := c.CoreV1().Pods("default")
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name}},
		Spec:       corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(1)), Containers: []corev1.Container{{Name: "c", Image: "i"}}},
	}
	change(pod)
	if must(pods.Create(c.Context(), pod, metav1.CreateOptions{})); pod.Spec.NodeName == "" {
		must(0, pods.Bind(c.Context(), &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: name}, Target: corev1.ObjectReference{Name: node}}, metav1.CreateOptions{}))
	}
	must(pods.Patch(c.Context(), name, types.MergePatchType, []byte(`{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`), metav1.PatchOptions{}, "status"))
}

func (c *realCluster) drains(name string) {
	c.Helper()
	c.await(name+" is drained", func(r protocol.ClusterReport) bool { return nodeIn(r, name).Drained })
}

func (c *realCluster) eventuallyPrints(want, arguments string) {
	c.Helper()
	testenv.Within(c.T, time.Minute, 200*time.Millisecond, "kubectl "+arguments+" prints "+want, func() error {
		if out, _ := c.tryKubectl("", arguments); out != want {
			return fmt.Errorf("it prints %s", out)
		}
		return nil
	})
}

func (c *realCluster) writesNothing(when string) {
	c.Helper()
	c.settles()
	c.passes(5)
	if written := c.takeWritten(""); len(written) > 0 {
		c.Errorf("%s the steward writes: %q", when, written)
	}
}

func TestNothingIsWrittenThatIsRight(t *testing.T) {
	t.Parallel()
	c := newRealCluster(t)
	all := []func(*protocol.Node){labelled("big"), withManifest(tools), withApp, ownCNI, draining("h3")}

	c.step("at rest, under a new plan and after a restart", func() {
		c.admit(c.rewritingWebhook("deployments", `[{"op": "add", "path": "/spec/minReadySeconds", "value": 77}]`), "create deployment d --image i -o yaml", "77")
		c.apply(`{apiVersion: v1, kind: Service, metadata: {name: front}, spec: {type: LoadBalancer, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, spec: {storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}},
  metadata: {name: data, annotations: {volume.kubernetes.io/storage-provisioner: muster.dev/local, volume.kubernetes.io/selected-node: h2}}}`)
		c.follow(func(n *protocol.Node) { n.Steward.Inside.NoLocalStorage = true })
		c.settles()
		c.follow(all...)
		c.eventuallyPrints("77", "get deployment web -o jsonpath={.spec.minReadySeconds}")
		c.settles()
		c.Logf("to set the cluster up it wrote %d times", len(c.takeWritten("")))
		c.eventuallyPrints("h2 192.0.2.100", `get pv,services -o 'jsonpath={..labels.kubernetes\.io/hostname} {..ingress[0].ip}'`)
		c.writesNothing("at rest")
		c.follow(all...)
		c.writesNothing("under a new plan")
		c.restart()
		c.follow(all...)
		c.writesNothing("after a restart")
		c.kubectl("delete mutatingwebhookconfiguration guard")
	})

	c.step("so a webhook that refuses everything does no harm", func() {
		c.admit(deadWebhook("nodes, clusterroles, clusterrolebindings, secrets, deployments, namespaces, daemonsets, storageclasses"), "create clusterrole r --verb get --resource pods", "guard")
		c.restart()
		c.follow(all...)
		c.writesNothing("behind a dead webhook")
		c.kubectl("delete validatingwebhookconfiguration guard")
	})

	c.step("a restart still mends what a manifest has set", func() {
		c.kubectl("set image deployment/tool c=other -n tools")
		c.restart()
		c.follow(all...)
		c.eventuallyPrints("tool", "get deployment tool -n tools -o jsonpath={..image}")
	})

	c.step("an autoscaler that fights over an App is named", func() {
		defer testenv.Background(func(ctx context.Context) {
			wait.UntilWithContext(ctx, func(ctx context.Context) {
				_, _ = c.AppsV1().Deployments("default").Patch(ctx, "web", types.MergePatchType, []byte(`{"spec": {"replicas": 9}}`), metav1.PatchOptions{FieldManager: "scaler"})
			}, 50*time.Millisecond)
		})()
		c.follow(all...)
		c.says(func(r protocol.ClusterReport) string { return r.Apps[0].Reason + r.Apps[0].Message }, api.ReasonConflict, "keeps undoing", "scaler")
	})

	c.step("a quota that refuses an App is named", func() {
		c.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: tight}, spec: {hard: {count/deployments.apps: 0}}}")
		c.kubectl(`patch quota tight --subresource status --type merge -p '{"status": {"hard": {"count/deployments.apps": "0"}, "used": {"count/deployments.apps": "0"}}}'`)
		c.kubectl("delete deployment web")
		c.follow(all...)
		c.says(func(r protocol.ClusterReport) string { return r.Apps[0].Message }, "Deployment web", "ResourceQuota tight")
		c.kubectl("delete quota tight")
		c.eventuallyPrints("deployment.apps/web", "get deployment web -o name")
	})

	const services = `get services,daemonsets -n kube-system -o 'jsonpath={range .items[*]}{.kind} {.metadata.name} {.spec.clusterIP} {.spec.selector.k8s-app};{end}'`
	c.step("kube-dns leads to pods only under another CNI, and gives way to the tenant's", func() {
		c.follow(ownCNI)
		c.eventuallyPrints("Service kube-dns 10.96.0.10 kube-dns;DaemonSet muster-dns  ;", services)
		c.follow()
		c.eventuallyPrints("Service kube-dns 10.96.0.10 ;", services)

		theirs := "{apiVersion: v1, kind: Service, metadata: {name: kube-dns, namespace: kube-system}, spec: {clusterIP: %s, selector: {k8s-app: theirs}, ports: [{name: dns, protocol: UDP, port: 53}]}}"
		c.follow(ownCNI, withManifest(fmt.Sprintf(theirs, "10.96.0.53")))
		c.eventuallyPrints("Service kube-dns 10.96.0.53 theirs;Service muster-dns 10.96.0.10 ;", services)
		c.follow(ownCNI)
		c.kubectl("delete service kube-dns -n kube-system")
		c.eventuallyPrints("Service kube-dns 10.96.0.10 kube-dns;DaemonSet muster-dns  ;", services)

		c.kubectl(`patch service kube-dns -n kube-system --type json -p '[{"op": "add", "path": "/spec/ports/-", "value": {"name": "metrics", "port": 9153}}]'`)
		c.takeWritten("")
		c.writesNothing("after a port is added")

		const policy = "get service kube-dns -n kube-system -o jsonpath={.spec.selector.k8s-app},{.spec.internalTrafficPolicy}"
		c.apply(fmt.Sprintf(theirs, "10.96.0.10"))
		c.eventuallyPrints("Service kube-dns 10.96.0.10 theirs;", services)
		c.eventuallyPrints("theirs,Cluster", policy)
		c.kubectl(`patch service kube-dns -n kube-system -p '{"spec": {"internalTrafficPolicy": "Local"}}'`)
		c.takeWritten("")
		c.writesNothing("beside the tenant's kube-dns")

		c.kubectl("delete service kube-dns -n kube-system")
		c.eventuallyPrints("kube-dns,Local", policy)
		c.follow(ownCNI, withManifest(fmt.Sprintf(theirs, "10.96.0.10")))
		c.eventuallyPrints("theirs,Cluster", policy)
		c.follow(ownCNI)
	})

	c.step("approved requests are answered, and no others", func() {
		request := must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: "ann"}}, pki.NewKey().PrivateKey))
		var all []string
		for name, spec := range map[string]string{
			"a-signed": "kubernetes.io/kube-apiserver-client, expirationSeconds: 600", "b-refused": "kubernetes.io/kube-apiserver-client",
			"c-unserved": "kubernetes.io/kubelet-serving", "d-foreign": "shop.test/own", "e-unapproved": "kubernetes.io/kube-apiserver-client, expirationSeconds: 600",
		} {
			all = append(all, fmt.Sprintf("{apiVersion: certificates.k8s.io/v1, kind: CertificateSigningRequest, metadata: {name: %s}, spec: {usages: [client auth], signerName: %s, request: %s}}",
				name, spec, base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request}))))
		}
		c.apply(strings.Join(all, "\n---\n"))
		c.kubectl("certificate approve a-signed b-refused c-unserved d-foreign")
		c.stop()
		c.steward.haste = 200
		c.follow()
		c.eventuallyPrints("Approved,Issued Approved,Failed Approved,Failed Approved Pending", "get csr --no-headers | awk '{print $NF}' | xargs")
		c.eventuallyPrints("the manager says no", `get csr b-refused -o 'jsonpath={.status.conditions[1].message}'`)
	})
}

func TestWhatATenantPutsInTheWayIsNamed(t *testing.T) {
	t.Parallel()
	c := newRealCluster(t)
	c.follow()
	c.settles()
	plain := func(*corev1.Pod) {}

	c.step("a dead webhook on Nodes leaves the cluster usable, and yields to drainTimeout", func() {
		c.admit(deadWebhook("nodes"), "label node h1 a=b", "guard")
		c.follow(draining("h2"))
		c.says(why("h2"), "cordoning Node h2", "guard.shop.test does not answer")
		c.follow(draining("h2"), func(n *protocol.Node) { n.Steward.Orders.DrainTimeout = time.Millisecond })
		c.drains("h2")
		c.follow(labelled("big"), func(n *protocol.Node) {
			n.Peers = append(n.Peers, protocol.Peer{Name: "h4", Group: "general", PodCIDRs: []netip.Prefix{netip.MustParsePrefix("10.244.4.0/24")}})
		})
		said := c.says(problem, "correcting the label big on Node h2", "making Node h4")
		c.await("nothing else is wrong", func(r protocol.ClusterReport) bool { return r.Usable && r.Broken == "" && r.Volumes.Current })
		c.heed(said)
		c.settles()
		c.kubectl("delete node h4 --wait=false")
	})

	c.step("a webhook that hangs holds up nothing else", func() {
		silent := must(net.Listen("tcp", "127.0.0.1:0"))
		c.apply(strings.Replace(webhook("Validating", "nodes", "url: 'https://"+silent.Addr().String()+"'"), "timeoutSeconds: 4", "timeoutSeconds: 30", 1))
		testenv.Until(c.T, "writes to Nodes hang", func() bool {
			ctx, cancel := context.WithTimeout(c.Context(), time.Second)
			defer cancel()
			_, _ = c.CoreV1().Nodes().Update(ctx, c.node("h1"), metav1.UpdateOptions{DryRun: dryRun})
			return ctx.Err() != nil
		})
		c.apply("{apiVersion: v1, kind: Service, metadata: {name: front}, spec: {type: LoadBalancer, ports: [{port: 80}]}}")
		c.takeWritten("")
		c.follow(labelled("slow"))
		c.eventuallyPrints("192.0.2.100", "get service front -o jsonpath={..ingress[0].ip}")
		c.passes(3)
		c.await("the Nodes' first writes still hang", func(r protocol.ClusterReport) bool { return !r.Settled && r.Problem == "" })
		must(0, silent.Close())
		c.heed(c.says(problem, "guard.shop.test"))
		c.settles()
	})

	c.step("a fight over a label is named, and slows down", func() {
		stop := testenv.Background(func(ctx context.Context) {
			wait.UntilWithContext(ctx, func(ctx context.Context) {
				_, _ = c.CoreV1().Nodes().Patch(ctx, "h2", types.MergePatchType, []byte(`{"metadata": {"labels": {"big": "no"}}}`), metav1.PatchOptions{FieldManager: "labeller"})
			}, 20*time.Millisecond)
		})
		defer stop()
		c.takeWritten("")
		c.follow(labelled("big"))
		c.says(problem, "the label big on Node h2", "keeps undoing")
		c.takeWritten("")
		c.passes(12)
		if written := c.takeWritten("/h2"); len(written) > 6 {
			c.Errorf("in 12 passes it wrote %d times", len(written))
		}
	})

	c.step("so is a webhook that undoes a cordon", func() {
		c.admit(c.rewritingWebhook("nodes", `[{"op": "add", "path": "/spec/unschedulable", "value": false}, {"op": "add", "path": "/metadata/labels/seen", "value": "rewritten"}]`),
			`patch node h1 -p '{}' -o yaml`, "rewritten")
		c.follow(draining("h2"))
		c.says(why("h2"), "cordoning Node h2 does not last", "mutatingwebhookconfigurations")
		c.kubectl("delete mutatingwebhookconfiguration guard")
		c.drains("h2")
	})

	c.step("no drain begins while another Node cannot be uncordoned, and a tenant's own cordon stays", func() {
		c.kubectl("cordon h3")
		c.admit(policy("nodes", "!has(oldObject.spec.unschedulable) || has(object.spec.unschedulable)"), "uncordon h2", "not here")
		c.follow(draining("h3"))
		said := c.says(why("h3"), "uncordoning Node h2", "policy rule", "not here")
		if _, begun := c.node("h3").Annotations[drainStarted]; begun {
			c.Error("the next drain has begun")
		}
		c.heed(said)
		c.drains("h3")
		c.follow()
		if c.settles(); c.node("h2").Spec.Unschedulable || !c.node("h3").Spec.Unschedulable {
			c.Error("the cordons are not as the tenant had them")
		}
	})

	c.step("each pod that holds up a drain is named, with a way past it", func() {
		c.runPod("guarded", "h2", plain)
		budget := "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s}, spec: {maxUnavailable: 0, selector: {matchLabels: {app: guarded}}}}"
		c.apply(fmt.Sprintf(budget, "never"))
		c.kubectl(`patch pdb never --subresource status --type merge -p '{"status": {"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1}}'`)
		c.follow(draining("h2"))
		c.says(why("h2"), "default/guarded", "budget never")
		c.apply(fmt.Sprintf(budget, "second"))
		c.heed(c.says(why("h2"), "default/guarded", "more than one PodDisruptionBudget"))
		c.heed(c.says(why("h2"), "default/guarded should have ended", "muster host logs h2 kubelet"))
		c.drains("h2")

		c.stop()
		c.runPod("held", "h2", func(pod *corev1.Pod) { pod.Finalizers = []string{"shop.test/keep"} })
		c.admit(deadWebhook("pods/eviction, configmaps"), "create configmap c", "guard")
		c.follow(draining("h2"))
		c.heed(c.says(why("h2"), "evicting pod default/held", "guard.shop.test"))
		said := c.says(why("h2"), "pod default/held", "finalizer shop.test/keep")
		c.kubectl(`patch pod held --subresource status --type merge -p '{"status": {"phase": "Succeeded"}}'`)
		c.drains("h2")
		c.heed(said)
		c.kubectl("delete pod held --force")

		c.runPod("slow", "h2", func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(86400)) })
		c.heed(c.says(why("h2"), "pod default/slow has until"))
		c.heed(c.says(why("h2"), "default/slow should have ended"))
		c.drains("h2")
	})

	c.step("pods that come back past the cordon are not evicted for ever", func() {
		c.runPod("tolerant", "h2", func(pod *corev1.Pod) {
			pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		})
		c.runPod("pinned", "h2", func(pod *corev1.Pod) { pod.Spec.NodeName = "h2" })
		c.takeWritten("")
		c.follow(draining("h2"))
		c.drains("h2")
		c.writesNothing("with pods that ignore the cordon")
	})

	c.step("a Node's finalizer is named, and its deletion is not repeated", func() {
		c.kubectl(`patch node h3 --type merge -p '{"metadata": {"finalizers": ["shop.test/keep"]}}'`)
		c.follow(func(n *protocol.Node) { n.Peers[2].Leaving, n.Steward.Orders.Remove = true, []string{"h3"} })
		said := c.says(why("h3"), "Node h3", "finalizer shop.test/keep")
		c.takeWritten("")
		if c.passes(5); len(c.takeWritten("/h3")) > 0 {
			c.Error("the deletion is repeated")
		}
		c.heed(said)
		c.await("h3 is gone", func(r protocol.ClusterReport) bool { return nodeIn(r, "h3").Name == "" && r.Settled })
	})

	c.step("deleted and edited Nodes, roles and bindings come back", func() {
		c.follow()
		c.settles()
		c.kubectl("delete node/h2 clusterrole/muster:dns clusterrolebinding/system:kube-scheduler clusterrolebinding/muster:admins --wait=false")
		c.stop()
		c.kubectl("delete clusterrolebinding muster:gateways")
		c.kubectl("create clusterrolebinding muster:gateways --clusterrole view --group others")
		c.follow()
		c.eventuallyPrints("muster:dns muster:gateways cluster-admin muster:admins system:kube-scheduler system:kube-scheduler",
			"get clusterrolebindings muster:gateways muster:admins system:kube-scheduler -o 'jsonpath={range .items[*]}{.roleRef.name} {.subjects[*].name} {end}'")
		c.eventuallyPrints("yes", "auth can-i list services --as node --as-group muster:dns")
		if c.settles(); len(c.node("h2").Spec.PodCIDRs) == 0 {
			c.Error("the Node has no block")
		}
	})

	c.step("a right that cannot be given back breaks the cluster, and one too many does not", func() {
		c.stop()
		c.kubectl("set subject clusterrolebinding muster:dns --user extra")
		c.admit(policy("clusterrolebindings", "request.operation == 'DELETE'"), "create clusterrolebinding b --clusterrole view", "not here")
		c.follow()
		c.says(problem, "ClusterRoleBinding muster:dns", "policy rule")
		c.await("the cluster works", func(r protocol.ClusterReport) bool { return r.Usable && r.Broken == "" })
		c.kubectl("delete clusterrolebinding muster:dns")
		c.heed(c.says(broken, "ClusterRoleBinding muster:dns", "policy rule"))
		c.settles()
	})

	c.step("a scheduler or a controller manager that cannot lead breaks the cluster", func() {
		c.follow()
		c.admit(policy("leases", "!object.metadata.name.startsWith('kube-controller')"), "label lease kube-controller-manager -n kube-system a=b", "not here")
		c.heed(c.says(broken, "no kube-controller-manager leads", "policy rule"))
		c.settles()
		c.kubectl(`patch lease kube-scheduler -n kube-system --type merge -p '{"spec": {"holderIdentity": "nobody"}}'`)
		c.heed(c.says(broken, "no kube-scheduler leads", "muster host logs h1 kube-scheduler"))
		c.settles()
	})

	c.step("so does a Service kubernetes that cannot come back", func() {
		c.admit(policy("services", "request.operation != 'CREATE'"), "create service clusterip s --tcp 80", "not here")
		c.kubectl("delete service kubernetes")
		c.follow()
		c.heed(c.says(broken, "Service default/kubernetes is missing", "policy rule"))
		c.settles()
	})

	c.step("a manifest names what is in its way, and never a value", func() {
		c.apply("{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.shop.test}, spec: {group: shop.test, version: v1, " +
			"groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: default, name: gone}}}")
		c.follow(withManifest("{apiVersion: v1, kind: Namespace, metadata: {name: tools}}"), withManifest("{apiVersion: shop.test/v1, kind: Cart, metadata: {name: c}}"))
		c.heed(c.says(problem, `Cart "c"`, "apiservice v1.shop.test"))
		c.kubectl("delete namespace/tools apiservice/v1.shop.test --wait=false")
		c.follow(withManifest("{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: tools}}"))
		c.heed(c.says(problem, `ConfigMap "c"`, "being deleted"))

		c.admit(strings.Replace(policy("secrets", "false"), "message: not here", "message: hunter2", 1), "create secret generic s", "hunter2")
		c.follow(withManifest("{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: hunter2}}"), withApp)
		said := c.says(func(r protocol.ClusterReport) string { return r.Problem + r.Apps[0].Message }, `Secret "login"`, `"web.db"`, "policy rule")
		if strings.Contains(said, "hunter2") {
			c.Error("that repeats a value")
		}
		c.heed(said)
		c.settles()
	})

	c.step("a deleted ClusterRole of Kubernetes' is named", func() {
		c.kubectl("delete clusterrole system:node-proxier")
		c.follow()
		c.says(broken, "ClusterRole system:node-proxier", "muster reboot shop -n default")
		c.follow(func(n *protocol.Node) { n.Network.OwnProxy = true })
		c.settles()
	})
}
