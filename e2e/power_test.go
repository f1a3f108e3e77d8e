package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
)

func (l *lab) awaitPower(t testing.TB, name string, want api.PowerState) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s to be %s", name, want), func() error {
		status := l.host(name).Status
		if status.Power != want || meta.IsStatusConditionTrue(status.Conditions, api.HostConnected) != (want == api.PowerOn) {
			return fmt.Errorf("power %q, conditions %v", status.Power, status.Conditions)
		}
		return nil
	})
}

func TestPowerSwitchesRealHosts(t *testing.T) {
	l := realLab(t, 2)
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	firstBoot, otherBoot := l.on("h1", bootID), l.on("h2", bootID)

	if out := l.muster("host", "power", "off", "h1"); !strings.Contains(out, "h1: Off") || l.tryOn("h1", "true").err() == nil {
		t.Fatalf("h1 still runs after %q", out)
	}
	l.awaitPower(t, "h1", api.PowerOff)
	if out := l.muster("host", "power", "status", "h1", "H2"); !strings.Contains(out, "h1: Off") || !strings.Contains(out, "h2: On") {
		t.Error(out)
	}
	l.muster("host", "power", "on", "h1", "h2")
	l.awaitPower(t, "h1", api.PowerOn)
	if l.on("h1", bootID) == firstBoot || l.on("h2", bootID) != otherBoot {
		t.Error("h1 should have booted, and h2 should not")
	}
	l.muster("host", "power", "cycle", "h2")
	if l.on("h2", bootID) == otherBoot {
		t.Error("a cycle did not boot h2")
	}
	l.refused(l.tryMuster("host", "power", "on", "h1", "h9"), 1, `no host "h9"`)

	l.kubectl("patch", "host", "h1", "--type=json", "-p", `[{"op": "remove", "path": "/spec/bmc/tls"}]`)
	untrusted := l.tryMuster("host", "power", "status", "h1")
	l.refused(untrusted, 1, "self-signed")
	fingerprint := regexp.MustCompile(`sha256:[0-9a-f]{64}`).FindString(untrusted.stderr)
	l.kubectl("patch", "host", "h1", "--type=merge", "-p", fmt.Sprintf(`{"spec": {"bmc": {"tls": {"fingerprint": %q}}}}`, fingerprint))
	l.muster("host", "power", "status", "h1")
}

func TestPowerOnForAClaimThatPlanForesaw(t *testing.T) {
	const cluster = "{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: shop}, spec: {controlPlane: {count: 1, selector: {matchLabels: {rack: r1}}}}}"
	l := simulatedLab(t, 2, "--racks", "2")
	l.muster("host", "power", "off", "h1")
	l.awaitPower(t, "h1", api.PowerOff)
	expectPlan := func() {
		t.Helper()
		if out := l.feed("---\n"+cluster).muster("plan", "-f", "-"); !regexp.MustCompile(`control-plane +h1 `).MatchString(out) {
			t.Fatal(out)
		}
	}

	expectPlan()
	if host := l.host("h1"); host.Status.Claim != nil {
		t.Fatal("plan claimed h1")
	}
	l.apply("---\n"+cluster, "--wait")
	l.awaitPower(t, "h1", api.PowerOn)
	expectPlan()
}
