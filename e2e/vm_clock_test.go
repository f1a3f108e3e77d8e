package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/pki"
)

// setClock puts the virtual machine's clock so far ahead of this one's. The lab's other machines share this kernel's clock,
// so the script stops on any that has no kernel of its own.
func (v *vmLab) setClock(ahead time.Duration) {
	v.t.Helper()
	v.on(vm, fmt.Sprintf(`grep -q QEMU /sys/class/dmi/id/sys_vendor; test "$(hostname)" = %s
		systemctl stop systemd-timesyncd || true; date -s @%d`, vm, time.Now().Add(ahead).Unix()))
}

// TestVMClock sets a worker's clock wrong, and right again.
func TestVMClock(whole *testing.T) {
	t := newStory(whole)
	v := newVMLab(t, 1)
	var pristine []string
	// undisturbed is what no clock may change: the processes, and the certificates.
	undisturbed := func() []string {
		return append(v.mainPIDs(unitsOf(workerPrograms)), v.on(vm, "pidof httpd pause; sha256sum /var/lib/muster/agent/node/pki/*"))
	}
	// Under a wrong date the kubelet refuses the API server's certificate, and so `kubectl exec`.
	serves := func() {
		v.answers()
		if now := undisturbed(); !slices.Equal(now, pristine) {
			t.Fatalf("the machine had %v and has %v", pristine, now)
		}
	}
	clockIs := func(want string) {
		says(t, want, func() result {
			return v.tryMuster("get", "host", vm, "-o", `jsonpath={.status.conditions[?(@.type=="`+api.HostClockInSync+`")]['reason','message']}`)
		})
	}

	t.step("it joins a cluster", func() {
		v.joinCluster()
		v.far, v.near = v.startWebPod("h1", "far", 0), v.startWebPod(vm, "near", 0)
		v.works()
		pristine = undisturbed()
	})

	const cannotConnect = "check this host's clock"
	for _, jump := range []struct {
		title string
		ahead time.Duration
		// host is what the Host says, and agent what an agent logs that starts under this clock.
		host, agent string
	}{
		{"five hours ahead", 5 * time.Hour, "ahead of", "connected to a manager"},
		{"five hours behind", -5 * time.Hour, "behind", cannotConnect},
		{"ten months ahead, where every certificate is due", pki.Year * 10 / 12, "ahead of", "keeps the certificates that it has"},
		{"three years ahead", 3 * pki.Year, "ahead of", cannotConnect},
		{"three years behind", -3 * pki.Year, "behind", cannotConnect},
	} {
		t.step(jump.title, func() {
			v.setClock(jump.ahead)
			clockIs(jump.host)
			v.on(vm, "systemctl restart muster-agent")
			for _, line := range []string{jump.agent, `done step="starting containerd"`} {
				says(t, line, func() result {
					return v.tryOn(vm, "journalctl --output cat _SYSTEMD_INVOCATION_ID=$(systemctl show --value --property InvocationID muster-agent)")
				})
			}
			serves()

			v.setClock(0)
			corrected := time.Now()
			clockIs("InSync")
			eventually(t, "the agent is connected", func() error { return v.tryMuster("host", "logs", vm, "kubelet").err() })
			t.Logf("the Host was in sync %.0f s after the correction", time.Since(corrected).Seconds())
			v.works()
			serves()
		})
	}

	t.step("the cluster is ready, and the machine starts a new pod", func() {
		v.muster("wait", "cluster/mixed", "--for", "condition=Ready", "--timeout", patience.String())
		serves()
		v.near = v.startWebPod(vm, "later", 0)
		v.works()
	})
}
