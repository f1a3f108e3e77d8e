package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coreos/go-oidc/v3/oidc"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/api"
)

// realFleet is the clusters canary and shop, from the template standard.
type realFleet struct {
	*longLived
	controlPlanes int
}

func (f realFleet) template(version string) string {
	return fmt.Sprintf(`{apiVersion: muster.dev/v1, kind: ClusterTemplate, metadata: {name: standard}, spec: {
		secretNamespace: ops, cluster: {version: %s, controlPlane: {count: 1}, manifests: [{secret: add-ons}], serviceAccounts: {publishAt: %q}},
		rollout: {waves: [{name: canary, selector: {matchLabels: {stage: canary}}, soak: 2s}, {name: rest}]}}}`, version, f.managerURL())
}

func (l *lab) managerURL() string {
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(l.dir, "admin.kubeconfig"))
	l.ok(err)
	return config.Host
}

func (f realFleet) setAddOns(objects ...string) {
	f.apply(f.muster("create", "secret", "generic", "add-ons", "-n", "ops", "--dry-run=client", "-o", "yaml", "--from-file", "all.yaml="+f.save(strings.Join(objects, "\n---\n"))))
}

// sleepers returns a Deployment, with further fields for its pods.
func sleepers(name string, replicas int, spec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {replicas: %d, selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}},
		spec: {terminationGracePeriodSeconds: 1, containers: [{name: c, image: "localhost/busybox:lab", command: [sleep, "9999"]}], %[3]s}}}}`, name, replicas, spec)
}

const burstGroup = "{name: burst, nodeLabels: {burst: 'yes'}, taints: [{key: burst, effect: NoSchedule}], autoscale: {max: 2, shrinkAfter: 2s}}"

// burst is a pod for burstGroup alone.
func burst(name string) string {
	return sleepers(name, 1, "nodeSelector: {burst: 'yes'}, tolerations: [{key: burst, operator: Exists}]")
}

func TestAFleet(whole *testing.T) {
	t := newStory(whole)
	f := realFleet{controlPlanes: 1}
	if os.Getenv("MUSTER_SOAK") == "true" {
		f.controlPlanes = 3
	}
	f.longLived = &longLived{lab: labWithPreviousRelease(t, f.controlPlanes+4)}
	const namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: tools}}"

	t.step("two clusters come from one template, with its add-ons", func() {
		f.setAddOns(namespace, sleepers("tool", 1, ""))
		f.apply(f.template(previousVersion)+fmt.Sprintf(`
---
{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: canary, labels: {stage: canary}}, spec: {template: standard}}
---
{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: shop}, spec: {template: standard, controlPlane: {count: %d}, workers: [{name: general, count: 2}, %s]}}`,
			f.controlPlanes, burstGroup), "--wait", "--timeout", "4m")
		f.k = f.tenant("shop")
		f.says(f.k.kubectl("get", "deployment", "tool", "-o", "jsonpath={.status.readyReplicas}"), "1")
		f.says(f.muster("describe", "cluster", "shop"), "template standard, revision 1", "autoscaling", "2 of 2 objects are ready")
	})

	t.step("they are upgraded in two waves, under load", func() {
		calls := map[string]func(context.Context, int) error{"app": f.appReader()}
		if f.controlPlanes > 1 {
			calls["API"] = f.apiWriter()
		}
		f.says(f.apply(f.template("v1.34.3"), "--dry-run=server"), "default/canary", "default/shop", "to v1.34.3")
		loads := f.underLoad(func() {
			f.apply(f.template("v1.34.3"))
			eventually(t, "the second wave begins", func() error {
				// The canary is read second, so that it cannot seem late.
				shop, canary := f.cluster("shop"), f.cluster("canary")
				if shop.InEffect().Version != previousVersion && canary.Status.Version != "v1.34.3" {
					t.Fatalf("shop has begun while the canary is at %+v", canary.Status)
				}
				return same(shop.InEffect().Version, "v1.34.3")
			})
			f.rollOut()
			f.says(f.muster("rollout", "status", "template/standard"), "2 of 2 clusters updated")
		}, calls)
		f.runsOnly("v1.34.3", f.controlPlanes+2)
		for name, l := range loads {
			if t.Logf("%s: %d of %d requests failed", name, len(l.failures), l.calls); len(l.failures) > 0 {
				t.Error(strings.Join(l.failures, "\n"))
			}
		}
	})

	t.step("an add-on that leaves is pruned, but no namespace", func() {
		f.setAddOns("{apiVersion: v1, kind: ConfigMap, metadata: {name: next}}")
		f.muster("rollout", "status", "template/standard")
		f.says(f.k.kubectl("get", "namespace/tools", "configmap/next", "-o", "name"), "tools", "next")
		f.k.refused(f.k.tryKubectl("get", "deployment", "tool"), 1, "NotFound")
		f.says(f.must(f.condition(api.ClusterAddOnsReady)), "Namespace tools")
	})

	t.step("a group grows from zero for a pod that it fits, and gives the host back", func() {
		f.k.feed(sleepers("picky", 1, "nodeSelector: {disk: ssd}")).kubectl("apply", "-f", "-")
		says(t, "would fit it on no free host", func() result { return f.condition(api.ClusterAutoscaled) })
		f.k.kubectl("delete", "deployment", "picky")
		f.k.feed(burst("job")).kubectl("apply", "-f", "-")
		f.k.kubectl("rollout", "status", "deployment/job")
		hosts := f.hostsOf("shop", "burst")
		if len(hosts) != 1 {
			t.Fatalf("the group has %v", hosts)
		}
		f.k.kubectl("delete", "deployment", "job")
		f.awaitPhase(hosts[0], api.HostAvailable)
		wantNone(t, f.muster("get", "cluster", "shop", "-o", "jsonpath={.spec.workers[1]}"), "count")
	})

	t.step("a stranger verifies a workload's token at the published issuer", func() {
		authority, _ := clientcmd.BuildConfigFromFlags("", filepath.Join(f.dir, "admin.kubeconfig"))
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(authority.CAData)
		ctx := oidc.ClientContext(t.Context(), &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}})
		provider, err := oidc.NewProvider(ctx, f.cluster("shop").Status.ServiceAccountIssuer)
		f.ok(err)
		verifier := provider.Verifier(&oidc.Config{ClientID: "vault"})
		token, err := verifier.Verify(ctx, f.k.kubectl("create", "token", "default", "--audience", "vault"))
		f.ok(err)
		f.says(token.Subject, "system:serviceaccount:default:default")
		if _, err := verifier.Verify(ctx, f.tenant("canary").kubectl("create", "token", "default", "--audience", "vault")); err == nil {
			t.Error("another cluster's token is taken for one of shop's")
		}
	})

	t.step("people sign in once, for Muster and for the cluster", func() { signInToACluster(t, f.longLived) })
}

func (l *lab) cluster(name string) *api.Cluster {
	cluster, err := l.client.Clusters(metav1.NamespaceDefault).Get(l.t.Context(), name, metav1.GetOptions{})
	l.ok(err)
	return cluster
}

func wantNone(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if strings.Contains(text, word) {
			t.Errorf("%q is in: %s", word, text)
		}
	}
}
