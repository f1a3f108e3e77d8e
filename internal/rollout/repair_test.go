package rollout

import (
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
)

func repairing(mode api.RepairMode, controlPlanes, workers int) *world {
	w := newWorld(controlPlanes, workers)
	for i := range w.stored.Groups {
		w.stored.Groups[i].Repair = api.Repair{Mode: mode, After: &metav1.Duration{Duration: time.Minute}}
	}
	return w
}

// after lets time pass, and returns the hosts that were then rebooted or marked for replacement, and what was said.
func (w *world) after(d time.Duration) (repaired []string, said string) {
	w.steward()
	w.decide()
	w.steward()
	repaired = w.decide().PowerCycle
	w.now = w.now.Add(d)
	outcome := w.decide()
	return slices.Concat(repaired, outcome.PowerCycle, names(w.stored.those(func(h *Host) bool { return h.Replacement() == lifecycle.Died }))), outcome.Repair.Message
}

func (w *world) expect(t *testing.T, d time.Duration, words string, hosts ...string) {
	t.Helper()
	if repaired, said := w.after(d); !slices.Equal(repaired, hosts) || !strings.Contains(said, words) {
		t.Fatalf("wanted %v repaired and %q said; got %v and %q", hosts, words, repaired, said)
	}
}

func TestADeadHostIsRepairedAfterItsDelay(t *testing.T) {
	for _, mode := range []api.RepairMode{api.RepairReboot, api.RepairReplace} {
		w := repairing(mode, 3, 2)
		w.kill(w.stored.Host("h04"))
		w.expect(t, 59*time.Second, "will "+string(mode)+" it at")
		w.expect(t, 2*time.Second, "h04", "h04")
	}
	w := repairing(api.RepairNone, 3, 2)
	w.kill(w.stored.Host("h04"))
	w.expect(t, time.Hour, "repair mode is none")
}

func TestARepairDoesNotWaitForATimeThatAWrongClockHasStored(t *testing.T) {
	w := repairing(api.RepairReboot, 3, 2)
	w.kill(w.stored.Host("h04"))
	w.expect(t, time.Second, "will reboot it at")
	w.now = w.now.Add(-365 * 24 * time.Hour)
	w.expect(t, 59*time.Second, "will reboot it at")
	w.expect(t, 2*time.Second, "h04", "h04")
}

func TestASilentHostWhoseNodeIsReadyIsLeftAlone(t *testing.T) {
	w := repairing(api.RepairReplace, 3, 2)
	w.kill(w.stored.Host("h04"))
	for range 3 {
		w.report.nodes["h04"] = Node{Exists: true, Ready: true}
		w.now = w.now.Add(time.Hour)
		if outcome := w.decide(); outcome.Repair.Reason != "" || w.stored.Host("h04").IsReplaced() {
			t.Fatalf("a host that lost only its link is repaired: %+v", outcome.Repair)
		}
	}
}

func TestWithoutNodesToSeeSilenceOnlyPermitsAReboot(t *testing.T) {
	w := repairing(api.RepairReplace, 1, 1)
	w.kill(w.stored.Host("h01"))
	w.expect(t, 2*time.Minute, "will reboot it", "h01")
	if w.stored.Host("h01").IsReplaced() {
		t.Error("the only control plane is replaced")
	}
	w.expect(t, 30*time.Minute, "was rebooted at")
	w.expect(t, 31*time.Minute, "will reboot it", "h01")
}

func TestRepairHaltsWhileManyAreSilentAndThenWaitsAFullDelay(t *testing.T) {
	w := repairing(api.RepairReplace, 3, 10)
	w.kill(w.stored.Host("h04"))
	w.expect(t, 50*time.Second, "will replace it at")
	w.kill(w.stored.Host("h05"))
	w.kill(w.stored.Host("h06"))
	w.expect(t, time.Hour, "3 of the 10 hosts of group general are silent")
	w.machines["h05"].dead, w.machines["h06"].dead = false, false
	w.site = Silence{Silent: 21, Of: 100}
	w.expect(t, time.Hour, "more than a fifth of the site")
	w.site = Silence{Silent: 20, Of: 100}
	w.expect(t, 59*time.Second, "will replace it at")
	w.expect(t, 2*time.Second, "h04", "h04")
}

func TestRepairIsRateLimited(t *testing.T) {
	w := repairing(api.RepairReboot, 3, 10)
	for _, name := range []string{"h04", "h05", "h06"} {
		w.kill(w.stored.Host(name))
		w.expect(t, 2*time.Minute, name, name)
		w.machines[name].dead = false
	}
	w.kill(w.stored.Host("h07"))
	w.expect(t, 2*time.Minute, "its 3 repairs of an hour")
	w.expect(t, time.Hour, "h07", "h07")
}

func TestRepairSparesPausedClustersDrainedHostsAndNeededMembers(t *testing.T) {
	w := repairing(api.RepairReboot, 3, 2)
	w.kill(w.stored.Host("h04"))
	w.stored.Paused = "it is paused"
	w.expect(t, time.Hour, "it is paused")
	w.stored.Paused, w.stored.Host("h04").Drain = "", true
	w.expect(t, time.Hour, "")

	// The etcd of h02 lives on without its agent and its kubelet, and h03 is gone.
	w.kill(w.stored.Host("h02"))
	w.kill(w.stored.Host("h03"))
	w.stored.Host("h03").Drain = true
	w.report.members["h02"] = EtcdStatus{Listed: true, Healthy: true}
	for range 2 {
		w.now = w.now.Add(time.Hour)
		w.report.orders = w.orders()
		if outcome := w.decide(); len(outcome.PowerCycle) > 0 {
			t.Fatalf("%v is rebooted, and etcd needs it", outcome.PowerCycle)
		}
	}
}
