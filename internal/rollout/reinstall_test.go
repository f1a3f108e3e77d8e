package rollout

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/api"
)

const firstImage, brokenImage = "first", "broken"

// system is a machine's operating system, and the order to install another.
type system struct {
	image            string
	ordered, failure string
	installs         int
	// slow keeps an install from ending, and refused has it fail before it touches the machine.
	slow, refused bool
	// byHand is set on a machine that Muster has not installed. data is what it holds on its root file system.
	byHand bool
	data   string
}

// install takes one step: it cuts the power, or it ends.
func (w *world) install(h *Host) {
	switch m := w.machines[h.Name]; {
	case m.refused:
		m.failure = "its BMC does not answer"
	case !m.dead:
		w.kill(h)
	case m.slow:
	case m.ordered == brokenImage:
		m.failure = "the new system does not report"
	default:
		m.image, m.ordered, m.dead, m.installs = m.ordered, "", false, m.installs+1
	}
}

func (w *world) observeSystems() {
	c := &w.stored
	c.Counted = c.Seen && c.Serving
	c.Unfit = func(host, _ string) (why, remedy string) {
		if w.machines[host].byHand {
			return "Muster has not installed it", "Replace it"
		}
		return "", ""
	}
	for _, h := range c.Hosts {
		m := w.machines[h.Name]
		h.OS = OS{Wanted: w.image, Image: m.image, UnderWay: m.ordered != "" && m.failure == "", Ordered: m.ordered, Failure: m.failure, Data: m.data}
		if m.failure != "" && m.dead {
			h.OS.Image = ""
		}
	}
}

func (w *world) orderInstalls(outcome Outcome) {
	for _, name := range outcome.Withdraw {
		w.machines[name].ordered, w.machines[name].failure = "", ""
	}
	for _, name := range outcome.Reinstall {
		m := w.machines[name]
		if m.ordered != "" && m.failure == "" {
			panic(fmt.Sprintf("%s is ordered reinstalled twice\n%s", name, w))
		}
		m.ordered, m.failure = w.stored.Host(name).Reinstall.Image, ""
	}
}

func TestAReinstallWaitsUntilTheVolumesAreCounted(t *testing.T) {
	w := newWorld(1, 1)
	w.machines["h01"].image, w.image = "second", "second"
	w.observeSystems()
	w.stored.Counted = false
	for range 3 {
		Next(&w.stored, w.now)
	}
	if h := w.stored.Host("h02"); h.IsUpdating() {
		t.Fatalf("h02 is %s, though nobody knows what it holds", h.Describe())
	}
	if w.settle(); w.machines["h02"].image != "second" {
		t.Fatalf("h02 is not reinstalled once they are counted\n%s", w)
	}
}

func TestAHaltedHostGoesBackToWorkIfItMayNoLongerGo(t *testing.T) {
	for name, mishap := range map[string]func(*world){
		"another member dies":  func(w *world) { w.kill(w.stored.Host("h03")) },
		"a volume turns up":    func(w *world) { w.machines["h01"].data = "holds shop/db" },
		"the image is revoked": func(w *world) { w.image = "" },
	} {
		w := newWorld(3, 0)
		w.image = "second"
		for i := 0; w.stored.Host("h01").Reinstall.Stage != ReinstallHalting; i++ {
			if w.round(); i == 50 {
				t.Fatalf("h01 is never halted\n%s", w)
			}
		}
		mishap(w)
		if w.settle(); w.machines["h01"].installs > 0 || !w.answers("h01") {
			t.Errorf("when %s, h01 is reinstalled or stays down\n%s", name, w)
		}
	}
}

func TestHostsThatAreBeingReinstalledDoNotHaltTheRepairOfOthers(t *testing.T) {
	w := repairing(api.RepairReboot, 1, 6)
	w.stored.Policy.MaxUnavailable, w.machines["h01"].image, w.image = 3, "second", "second"
	for _, m := range w.machines {
		m.slow = true
	}
	w.settle()
	w.kill(w.stored.Host("h07"))
	w.settle()
	w.now = w.now.Add(30 * time.Minute)
	if outcome := w.decide(); !slices.Equal(outcome.PowerCycle, []string{"h07"}) || outcome.Blocker.Reason != "" {
		t.Errorf("with three hosts in the installer and one dead: %+v\n%s", outcome, w)
	}
}
