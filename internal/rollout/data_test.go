package rollout

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
)

func TestNoSequenceOfStepsWipesAHostWithData(t *testing.T) {
	const histories = 500
	kept, finished := 0, 0
	for seed := range uint64(histories) {
		random := rand.New(rand.NewPCG(seed, 11))
		h := &history{world: newWorld(1+2*random.IntN(3), random.IntN(5)), t: t, seed: seed, random: random, minor: 33}
		h.stored.Policy.MaxUnavailable = 1
		for range 400 {
			if host := h.stored.Hosts[random.IntN(len(h.stored.Hosts))]; random.IntN(20) == 0 {
				host.Data = []string{"", "holds data", "holds data"}[random.IntN(3)]
			}
			holders := h.stored.those(func(host *Host) bool { return host.Data != "" })
			h.step()
			for _, host := range holders {
				if !slices.Contains(h.stored.Hosts, host) {
					h.fail("%s is wiped with its data", host.Name)
				}
			}
		}
		kept += len(h.stored.those(func(host *Host) bool { return host.IsKept() }))
		for _, host := range h.stored.Hosts {
			host.Data = ""
		}
		if h.converges() {
			finished++
		}
	}
	if kept < histories/4 || finished < histories*9/10 {
		t.Errorf("of %d histories %d finished, and %d hosts were kept", histories, finished, kept)
	}
}

func TestACoveredHostIsSwitchedOffOnlyOnceItsDataIsGivenUp(t *testing.T) {
	w := newWorld(1, 2)
	dead := w.stored.Host("h02")
	w.kill(dead)
	dead.Data = "holds data"
	w.do(dead, lifecycle.PronounceDead, lifecycle.Keep)
	w.add("general", true)
	if outcome := w.settle(); outcome.Repair.Reason != api.ReasonCovered || outcome.Doing != "" || len(outcome.PowerOff)+len(outcome.PowerCycle) > 0 {
		t.Fatalf("the outcome is %+v\n%s", outcome, w)
	}
	dead.Data = ""
	if outcome := w.decide(); !slices.Equal(outcome.PowerOff, []string{"h02"}) || !dead.IsLeaving() {
		t.Fatalf("the outcome is %+v\n%s", outcome, w)
	}
}

func TestAHostIsWipedOnlyOnceItsVolumesAreCounted(t *testing.T) {
	w := newWorld(1, 1)
	leaving := w.stored.Host("h02")
	leaving.Uncounted = true
	w.do(leaving, lifecycle.Leave)
	if w.settle(); w.stored.Host("h02") == nil {
		t.Fatal("h02 is wiped")
	}
	leaving.Uncounted = false
	if w.settle(); w.stored.Host("h02") != nil {
		t.Fatalf("h02 stays\n%s", w)
	}
}

func TestADrainThatABudgetHoldsUpIsNamedAndNeverEnded(t *testing.T) {
	w := newWorld(1, 1)
	w.do(w.stored.Host("h02"), lifecycle.Leave)
	w.decide()
	w.report.orders, w.report.nodes["h02"] = w.orders(), Node{Exists: true, Ready: true, Why: "draining: budget db"}
	if outcome := w.decide(); outcome.Blocker.Reason != "" {
		t.Fatalf("a drain that has just begun is blocked: %+v", outcome)
	}
	w.now = w.now.Add(1000 * time.Hour)
	if outcome := w.decide(); len(outcome.Wipe) > 0 || !strings.Contains(outcome.Blocker.Message, "host h02 is still draining: budget db") {
		t.Fatalf("the outcome is %+v", outcome)
	}
}

func TestAKeptHostThatDiesIsRebootedEvenIfItsGroupIsGone(t *testing.T) {
	w := newWorld(1, 2)
	dead := w.stored.Host("h02")
	dead.Data, dead.Group = "holds data", "renamed"
	w.do(dead, lifecycle.Keep)
	w.kill(dead)
	w.settle()
	w.now = w.now.Add(6 * time.Minute)
	if outcome := w.decide(); !slices.Equal(outcome.PowerCycle, []string{"h02"}) {
		t.Fatalf("the outcome is %+v\n%s", outcome, w)
	}
}

func TestReplacingAHostWithDataLetsAStoppedRolloutGoOn(t *testing.T) {
	w := newWorld(1, 2)
	broken := w.stored.Host("h02")
	broken.Data, w.options = "holds data", "new"
	round := func() Outcome {
		outcome := w.round()
		if broken.IsUpdating() {
			w.machines["h02"].done, broken.Problem = false, "it does not start"
		}
		return outcome
	}
	var outcome Outcome
	for range 50 {
		outcome = round()
	}
	if !strings.Contains(outcome.Blocker.Message, "muster host replace h02") {
		t.Fatalf("the outcome is %+v\n%s", outcome, w)
	}
	w.do(broken, lifecycle.AskReplacement, lifecycle.Keep)
	w.add("general", true)
	for range 50 {
		outcome = round()
	}
	if outcome.Blocker.Reason != "" || outcome.Doing != "" || w.stored.Host("h03").Runs.Node.Options != "new" {
		t.Fatalf("the outcome is %+v\n%s", outcome, w)
	}
}
