package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

func onlyInSoak(t testing.TB) {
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

func labWithPreviousRelease(t testing.TB, hosts int) *lab {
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
	c := newLongLived(realLab(t, 7, "--racks", "1"), "controlPlane: {count: 3}, workers: [{name: general, count: 1}]")
	for _, host := range []string{"h1", "h2", "h3", "h4"} {
		c.on(host, "touch /run/this-boot")
	}
	loads := c.underLoad(func() {
		c.runbook("Reboot for a kernel patch", 0)
		for _, host := range []string{"h1", "h2", "h3", "h4"} {
			c.on(host, "test ! -e /run/this-boot")
		}
		c.muster("host", "replace", "h2")
		c.muster("host", "replace", "h3")
		c.runbook("Replace a host", 0)
	}, map[string]func(context.Context, int) error{"API": c.apiWriter()})
	c.hasNodes("h4", "h5", "h6", "h7")
	writes := loads["API"]
	t.Logf("%d of %d writes failed: %q", len(writes.failures), writes.calls, writes.failures)
	if stored := strings.Count(c.k.kubectl("get", "configmaps", "-o", "name"), "written-"); stored < writes.calls-len(writes.failures) {
		t.Errorf("%d writes were acknowledged, and %d are stored", writes.calls-len(writes.failures), stored)
	}
}

// TestYearsOfACluster takes one small cluster through the runbooks.
func TestYearsOfACluster(whole *testing.T) {
	t := newStory(whole)
	c := newLongLived(labWithPreviousRelease(t, 4), "version: "+previousVersion+", controlPlane: {count: 1}, backup: {every: 6h}")
	c.k.kubectl("create", "secret", "generic", "early", "--from-literal", "a=b")

	t.step("an upgrade comes after a snapshot", func() {
		c.refused(c.tryMuster("upgrade", "shop", "v1.35.0"), 1, "cannot skip a minor version")
		c.says(c.runbook("Upgrade Kubernetes", 0), "Scheduled", "Upgrade", previousVersion)
		c.runsOnly("v1.34.3", 1)
		c.refused(c.tryMuster("upgrade", "shop", previousVersion), 1, "cannot go back a minor version")
	})

	t.step("the control plane grows", func() {
		c.runbook("Grow the control plane", 0)
		c.hasNodes("h1", "h2", "h3")
		c.runbook("Take a snapshot", 0)
		c.runbook("Leave Muster", 0)
		c.says(c.must(c.try("tar", "tzf", filepath.Join(c.dir, "shop.tar.gz"))), "pki/ca.key", "etcd/snapshot.db")
		c.k.kubectl("create", "secret", "generic", "late", "--from-literal", "a=b")
	})

	t.step("lost quorum waits for an operator, who rebuilds from the survivor", func() {
		eventually(t, "h3 has the last write", func() error {
			return c.tryOn("h3", "grep -aq default/late /var/lib/muster/agent/node/etcd*/member/snap/db").err()
		})
		c.muster("lab", "kill", "h1")
		c.muster("lab", "kill", "h2")
		says(t, "QuorumLost", func() result { return c.condition(api.ClusterQuorum) })
		c.runbook("Recover from lost quorum", 0)
		c.remembers("early late")
		c.awaitPhase("h1", api.HostQuarantined)
	})

	t.step("a snapshot outlives its cluster, and goes into a new one on another host", func() {
		c.muster("host", "cordon", "h3")
		c.muster("delete", "cluster", "shop")
		c = newLongLived(c.lab, "controlPlane: {count: 1}")
		c.muster("wait", "cluster/shop", "--for", "condition="+api.ClusterBackedUp, "--timeout", "2m")
		c.muster("restore", "--cluster", "shop", "--snapshot", "latest", "--wait")
		c.remembers("early late")
		c.hasNodes("h4")
		c.k.kubectl("run", "after", "--image", "localhost/busybox:lab", "--", "sleep", "1000")
		c.k.kubectl("wait", "--for", "condition=Ready", "pod/after", "--timeout", "2m")
		c.muster("check")
	})

	t.step("the only control-plane host gets a new address, and keeps its data", func() {
		address := c.readdress("h4")
		c.runbook("Give a host a new address", 0)
		c.k = c.tenant("shop")
		c.remembers("early late")
		c.nodeIsAt("h4", address)
	})
}

func TestAClusterWithNoSurvivingMemberIsRestored(t *testing.T) {
	onlyInSoak(t)
	c := newLongLived(realLab(t, 3, "--racks", "1"), "controlPlane: {count: 1}, workers: [{name: general, count: 1}]")
	c.k.kubectl("create", "secret", "generic", "early", "--from-literal", "a=b")
	c.runbook("Take a snapshot", 0)
	c.k.kubectl("create", "secret", "generic", "late", "--from-literal", "a=b")
	c.muster("lab", "kill", "h1")
	c.awaitConnected("h1", false)

	c.runbook("Recover from lost quorum", 1)
	c.remembers("early")
	c.rollOut()
	c.hasNodes("h2", "h3")
	c.awaitPhase("h1", api.HostQuarantined)
	c.k.kubectl("run", "after", "--image", "localhost/busybox:lab", "--", "sleep", "1000")
	c.k.kubectl("wait", "--for", "condition=Ready", "pod/after", "--timeout", "2m")
	c.muster("check")
}

func TestRepairAndPlannedWork(whole *testing.T) {
	t := newStory(whole)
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

	t.step("a budget that can never be met is named, and the timeout decides", func() {
		c.says(c.runbook("Work on a host", 0), "host/h2 drained", "pod shop/web-", "disruption budget keep-web", "at the latest")
		c.says(c.muster("get", "events", "--field-selector", "type=Warning"), "DrainTimedOut", "disruption budget keep-web")
		c.says(c.k.kubectl("get", "node", "h2"), "SchedulingDisabled")
		c.runbook("Work on a host", 1)
		eventually(t, "h2 takes pods again", func() error {
			return same(c.k.tryKubectl("get", "node", "h2", "-o", "jsonpath={.spec.unschedulable}").stdout, "")
		})
	})

	t.step("a host that is cut off is switched off, and its standby serves", func() {
		c.muster("lab", "cut", "h2")
		eventually(t, "the standby is promoted", func() error { return same(fmt.Sprint(c.host("h3").Status.Claim.Standby), "false") })
		decided := time.Now()
		c.muster("wait", "cluster/shop", "--for", "jsonpath={.status.groups[1].ready}=1", "--timeout", "4m")
		t.Logf("the standby's Node was Ready %.1f s after the decision", time.Since(decided).Seconds())
		c.awaitPhase("h2", api.HostQuarantined)
		c.awaitPower(t, "h2", api.PowerOff)
		c.hasNodes("h1", "h3")
		runsOn("h3")
	})

	t.step("it is wiped when it returns, and becomes the new standby", func() {
		c.runbook("Take back a host that was replaced while dead", 0)
		c.rollOut()
		if claim := c.host("h2").Status.Claim; !claim.Standby {
			t.Errorf("h2 is %+v", claim)
		}
	})
}

func TestADeadControlPlaneHostIsRebootedOrReplaced(t *testing.T) {
	onlyInSoak(t)
	const spec = "controlPlane: {count: 3, standby: 1, repair: {mode: %s, after: 1s}}"
	c := newLongLived(realLab(t, 5, "--racks", "1"), fmt.Sprintf(spec, "reboot"))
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
