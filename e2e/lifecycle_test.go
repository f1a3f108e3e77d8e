package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/testenv"
)

const (
	previousVersion = "v1.33.4"
	previousDir     = "/usr/local/lib/muster/releases/" + previousVersion
)

// longLived is the cluster shop, on a real lab.
type longLived struct {
	*lab
	k shell
}

func newLongLived(l *lab, spec string) *longLived {
	l.apply("{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: shop}, spec: {"+spec+"}}", "--wait", "--timeout", "4m")
	return &longLived{lab: l, k: l.tenant("shop")}
}

func onlyInSoak(t *testing.T) {
	if os.Getenv("MUSTER_SOAK") != "true" {
		t.Skip("it takes minutes; `make soak` runs it")
	}
}

func (c *longLived) condition(kind string) result {
	return c.tryMuster("get", "cluster", "shop", "-o", fmt.Sprintf(`jsonpath={.status.conditions[?(@.type==%q)]['reason','message']}`, kind))
}

// rollOut waits for as long as a rollout of several minutes makes progress.
func (c *longLived) rollOut() {
	c.t.Helper()
	for last, done := "", false; !done; {
		eventually(c.t, "the rollout gets past "+last, func() error {
			cluster, err := c.client.Clusters(metav1.NamespaceDefault).Get(c.t.Context(), "shop", metav1.GetOptions{})
			if err != nil {
				return err
			}
			blocker := cluster.Blocker()
			if blocker.ObservedGeneration != cluster.Generation || blocker.Message == last {
				return fmt.Errorf("it is at %+v", cluster.Status.Conditions)
			}
			last, done = blocker.Message, blocker.Status == metav1.ConditionTrue
			c.t.Log(time.Now().Format(time.TimeOnly), last)
			return nil
		})
	}
}

func (c *longLived) hasNodes(want ...string) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint("the Nodes are ", want), func() error {
		return same(c.k.tryKubectl("get", "nodes", "-o", "jsonpath={.items[*].metadata.name}").stdout, strings.Join(want, " "))
	})
}

func (c *longLived) remembers(want string) {
	c.t.Helper()
	eventually(c.t, "the Secrets are "+want, func() error {
		return same(c.k.tryKubectl("get", "secrets", "-o", "jsonpath={.items[*].metadata.name}").stdout, want)
	})
}

// load calls again and again, and counts.
type load struct {
	calls    int
	failures []string
}

func (c *longLived) underLoad(work func(), calls map[string]func(context.Context, int) error) map[string]*load {
	ctx, stop := context.WithTimeout(c.t.Context(), 30*time.Minute)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	loads := map[string]*load{}
	for name, call := range calls {
		l := &load{}
		loads[name] = l
		running.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
				one, cancel := context.WithTimeout(context.Background(), 30*time.Second)
				l.calls++
				if err := call(one, l.calls); err != nil {
					l.failures = append(l.failures, time.Now().Format(time.TimeOnly)+" "+err.Error())
				}
				cancel()
			}
		})
	}
	work()
	return loads
}

func (c *longLived) apiWriter() func(context.Context, int) error {
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(c.muster("kubeconfig", "shop")))
	if err != nil {
		c.t.Fatal(err)
	}
	config.QPS = -1
	configMaps := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(metav1.NamespaceDefault)
	return func(ctx context.Context, n int) error {
		_, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("written-", n)}}, metav1.CreateOptions{})
		return err
	}
}

func (c *longLived) appReader() func(context.Context, int) error {
	c.apply(`{apiVersion: muster.dev/v1, kind: App, metadata: {name: web}, spec: {cluster: shop, replicas: 2, terminationGracePeriodSeconds: 3, containers: [
		{name: web, image: "localhost/busybox:lab", command: [httpd, -f, -p, "8080", -h, /etc], ports: [{port: 8080, scope: public}], readiness: {port: 8080}}]}}`, "--wait")
	url := "http://" + c.muster("get", "cluster", "shop", "-o", "jsonpath={.status.addresses[0]}") + ":8080/hostname"
	web := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	return func(ctx context.Context, _ int) error {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		response, err := web.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, err := io.ReadAll(response.Body); err != nil || !strings.HasPrefix(string(body), "web-") {
			return fmt.Errorf("it answers %q, %v", body, err)
		}
		return nil
	}
}

func labWithPreviousRelease(t *testing.T, hosts int) *lab {
	testenv.Need(t, filepath.Join(previousDir, "kubelet"), filepath.Join(previousDir, "etcd"))
	l := realLab(t, hosts)
	l.muster("release", "add", "--from", previousDir)
	return l
}

func (c *longLived) runsOnly(version string, nodes int) {
	c.t.Helper()
	eventually(c.t, "every node runs "+version, func() error {
		return same(strings.TrimSpace(c.k.tryKubectl("get", "nodes", "-o", "jsonpath={range .items[*]}{.status.nodeInfo.kubeletVersion}{.spec.unschedulable} {end}").stdout),
			strings.Join(slices.Repeat([]string{version}, nodes), " "))
	})
	c.says(c.k.kubectl("get", "--raw", "/version"), version)
}

func TestUpgradeUnderLoadFailsNoRequest(t *testing.T) {
	onlyInSoak(t)
	c := newLongLived(labWithPreviousRelease(t, 5), "version: "+previousVersion+", controlPlane: {count: 3}, workers: [{name: general, count: 2}]")
	loads := c.underLoad(func() {
		c.muster("upgrade", "shop")
		c.rollOut()
	}, map[string]func(context.Context, int) error{"API": c.apiWriter(), "app": c.appReader()})
	c.runsOnly("v1.34.3", 5)
	for name, l := range loads {
		if t.Logf("%s: %d of %d requests failed", name, len(l.failures), l.calls); len(l.failures) > 0 {
			t.Error(strings.Join(l.failures, "\n"))
		}
	}
}

func TestRebootAndAWholeNewControlPlaneLoseNoWrite(t *testing.T) {
	onlyInSoak(t)
	c := newLongLived(realLab(t, 7), "controlPlane: {count: 3}, workers: [{name: general, count: 1}]")
	for _, host := range []string{"h1", "h2", "h3", "h4"} {
		c.on(host, "touch /run/this-boot")
	}
	loads := c.underLoad(func() {
		c.muster("reboot", "shop")
		c.rollOut()
		for _, host := range []string{"h1", "h2", "h3", "h4"} {
			c.on(host, "test ! -e /run/this-boot")
		}
		for _, host := range []string{"h1", "h2", "h3"} {
			c.muster("host", "replace", host)
		}
		c.rollOut()
	}, map[string]func(context.Context, int) error{"API": c.apiWriter()})
	c.hasNodes("h4", "h5", "h6", "h7")
	writes := loads["API"]
	t.Logf("%d of %d writes failed: %q", len(writes.failures), writes.calls, writes.failures)
	if stored := strings.Count(c.k.kubectl("get", "configmaps", "-o", "name"), "written-"); stored < writes.calls-len(writes.failures) {
		t.Errorf("%d writes were acknowledged, and %d are stored", writes.calls-len(writes.failures), stored)
	}
}

// TestYearsOfACluster takes one small cluster through the runbooks.
func TestYearsOfACluster(t *testing.T) {
	c := newLongLived(labWithPreviousRelease(t, 4), "version: "+previousVersion+", controlPlane: {count: 1}, backup: {every: 6h}")
	c.k.kubectl("create", "secret", "generic", "early", "--from-literal", "a=b")

	t.Log("an upgrade comes after a snapshot")
	c.refused(c.tryMuster("upgrade", "shop", "v1.35.0"), 1, "cannot skip a minor version")
	c.muster("upgrade", "shop", "v1.34.3")
	c.rollOut()
	c.runsOnly("v1.34.3", 1)
	c.refused(c.tryMuster("upgrade", "shop", previousVersion), 1, "cannot go back a minor version")
	c.says(c.muster("get", "snapshots"), "Scheduled", "Upgrade", previousVersion)

	t.Log("the control plane grows")
	c.muster("scale", "cluster", "shop", "--group", "control-plane", "--replicas", "3")
	c.rollOut()
	c.hasNodes("h1", "h2", "h3")
	taken := strings.TrimSuffix(strings.TrimPrefix(c.muster("backup", "--cluster", "shop"), "snapshot.muster.dev/"), " taken")
	c.k.kubectl("create", "secret", "generic", "late", "--from-literal", "a=b")

	t.Log("lost quorum waits for an operator, who rebuilds from the survivor")
	eventually(t, "h3 has the last write", func() error {
		return c.tryOn("h3", "grep -aq default/late /var/lib/muster/agent/node/etcd*/member/snap/db").err()
	})
	c.muster("lab", "kill", "h1")
	c.muster("lab", "kill", "h2")
	says(t, "QuorumLost", func() result { return c.condition(api.ClusterQuorum) })
	c.muster("restore", "--cluster", "shop", "--from-member")
	c.remembers("early late")
	c.muster("scale", "cluster", "shop", "--remove", "h1,h2")
	c.awaitPhase("h1", api.HostQuarantined)
	c.rollOut()

	t.Log("a snapshot outlives its cluster, and goes into a new one on another host")
	c.muster("host", "cordon", "h3")
	c.muster("delete", "cluster", "shop")
	c = newLongLived(c.lab, "controlPlane: {count: 1}")
	c.muster("restore", "--cluster", "shop", "--snapshot", taken, "--wait", "--timeout", "4m")
	c.remembers("early")
	c.hasNodes("h4")
	c.k.kubectl("run", "after", "--image", "localhost/busybox:lab", "--", "sleep", "1000")
	c.k.kubectl("wait", "--for", "condition=Ready", "pod/after", "--timeout", "2m")
	c.muster("check")
}

func TestRepairAndPlannedWork(t *testing.T) {
	l := realLab(t, 3)
	l.apply(addons)
	c := newLongLived(l, `controlPlane: {count: 1}, workers: [{name: general, count: 1, standby: 1, repair: {after: 1s}}],
		manifests: [{secret: addons}], rollout: {drainTimeout: 8s}, extraArgs: {controllerManager: {node-monitor-grace-period: 25s}}`)
	runsOn := func(host string) {
		t.Helper()
		eventually(t, "the pod runs on "+host, func() error {
			return same(c.k.tryKubectl("-n", "shop", "get", "pods", "--field-selector", "spec.nodeName="+host, "-o", "jsonpath={.items[*].status.phase}").stdout, "Running")
		})
	}
	c.k.kubectl("-n", "shop", "rollout", "status", "deployment/web", "--timeout", "2m")

	t.Log("a budget that can never be met is named, and the timeout decides")
	drained := c.tryMuster("host", "drain", "h2")
	c.says(c.must(drained)+drained.stderr, "host/h2 drained", "pod shop/web-", "disruption budget keep-web", "at the latest")
	c.says(c.k.kubectl("get", "node", "h2"), "SchedulingDisabled")
	c.muster("host", "uncordon", "h2")
	eventually(t, "h2 takes pods again", func() error {
		return same(c.k.tryKubectl("get", "node", "h2", "-o", "jsonpath={.spec.unschedulable}").stdout, "")
	})

	t.Log("a host that is cut off is switched off, and its standby serves")
	c.muster("lab", "cut", "h2")
	eventually(t, "the standby is promoted", func() error { return same(fmt.Sprint(c.host("h3").Status.Claim.Standby), "false") })
	decided := time.Now()
	c.muster("wait", "cluster/shop", "--for", "jsonpath={.status.groups[1].ready}=1", "--timeout", "4m")
	t.Logf("the standby's Node was Ready %.1f s after the decision", time.Since(decided).Seconds())
	c.awaitPhase("h2", api.HostQuarantined)
	c.awaitPower(t, "h2", api.PowerOff)
	c.hasNodes("h1", "h3")
	runsOn("h3")

	t.Log("it is wiped when it returns, and becomes the new standby")
	c.muster("host", "power", "on", "h2")
	c.rollOut()
	if claim := c.host("h2").Status.Claim; !claim.Standby {
		t.Errorf("h2 is %+v", claim)
	}
}

func TestADeadControlPlaneHostIsRebootedOrReplaced(t *testing.T) {
	onlyInSoak(t)
	const spec = "controlPlane: {count: 3, standby: 1, repair: {mode: %s, after: 1s}}"
	c := newLongLived(realLab(t, 5), fmt.Sprintf(spec, "reboot"))
	c.muster("lab", "pause", "h1")
	says(t, "Muster will reboot it", func() result { return c.tryMuster("get", "events") })
	c.awaitConnected("h1", true)
	c = newLongLived(c.lab, fmt.Sprintf(spec, "replace"))

	c.muster("lab", "kill", "h2")
	eventually(t, "the standby is promoted", func() error { return same(fmt.Sprint(c.host("h4").Status.Claim.Standby), "false") })
	decided := time.Now()
	c.rollOut()
	t.Logf("the standby voted and served the API %.1f s after the decision", time.Since(decided).Seconds())
	c.hasNodes("h1", "h3", "h4")
	c.says(c.condition(api.ClusterQuorum).stdout, "every member")
}
