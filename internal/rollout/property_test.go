package rollout

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
)

// history is a world under random changes and failures, with the checks that every step must pass.
type history struct {
	*world
	t      *testing.T
	seed   uint64
	random *rand.Rand
	minor  int
}

func TestNoSequenceOfStepsAndFailuresBreaksQuorumOrSkew(t *testing.T) {
	histories := 1500
	if os.Getenv("MUSTER_SOAK") == "true" {
		histories *= 20
	}
	finished := 0
	for seed := range uint64(histories) {
		random := rand.New(rand.NewPCG(seed, 7))
		h := &history{world: newWorld(1+2*random.IntN(3), random.IntN(5)), t: t, seed: seed, random: random, minor: 33}
		h.stored.Policy.MaxUnavailable = 1 + random.Int32N(2)
		for range 400 {
			h.step()
		}
		if h.converges() {
			finished++
		}
	}
	// Without this, a rollout that never took a step would pass.
	if finished < histories*9/10 {
		t.Errorf("only %d of %d histories kept a quorum to the end", finished, histories)
	}
}

func (h *history) fail(format string, args ...any) {
	h.t.Helper()
	h.t.Fatalf("seed %d: %s\n%s", h.seed, fmt.Sprintf(format, args...), h.world)
}

func (h *history) step() {
	host := h.stored.Hosts[h.random.IntN(len(h.stored.Hosts))]
	switch n := h.random.IntN(200); {
	case n < 50:
		h.checkedDecision()
	case n < 90:
		h.steward()
	case n < 185:
		h.work(host)
	case n < 187:
		h.kill(host)
	case n < 191:
		h.revive(host)
	case n < 192:
		h.now = h.now.Add(11 * time.Minute)
	default:
		h.change(host)
	}
	h.checkSkew()
}

func (h *history) change(host *Host) {
	switch h.random.IntN(13) {
	case 0:
		// This may skip a minor version, which validation would have refused.
		h.minor++
		h.version = fmt.Sprintf("v1.%d.0", h.minor)
	case 1:
		h.options = fmt.Sprint(h.random.IntN(3))
	case 2:
		h.stored.Reboots++
	case 3:
		if !host.yields() {
			h.replace(host)
		}
	case 4:
		h.resize(api.ControlPlaneGroup, 1+2*h.random.IntN(3))
	case 5:
		h.resize("general", h.random.IntN(5))
	case 6:
		h.askFreshEtcd(host)
	case 7:
		// Most losses that would cost the majority are left out, since nothing follows from them.
		if host.votes() && h.answers(host.Name) && (len(h.voters()) > 2 || h.random.IntN(8) == 0) {
			h.lose(host)
		}
	case 8:
		h.image = []string{"", firstImage, "second", "third", brokenImage}[h.random.IntN(5)]
	case 9:
		h.machines[host.Name].data = []string{"", "holds data"}[h.random.IntN(2)]
	case 10:
		h.stored.Closed = []string{"", "closed"}[h.random.IntN(2)]
	case 11:
		h.stored.Restarts++
	default:
		h.stored.Paused = []string{"", "", "paused"}[h.random.IntN(3)]
	}
}

// revive does nothing for a machine that is in the installer, or whose disk that has written over.
func (h *history) revive(host *Host) {
	if m := h.machines[host.Name]; m.ordered == "" {
		m.dead = false
	}
}

// askFreshEtcd leaves out the manager's first check, so that the rollout's alone must do.
func (h *history) askFreshEtcd(host *Host) {
	if host.IsControlPlane() && host.EtcdPhase() == lifecycle.EtcdVoting && !host.yields() {
		h.do(host, lifecycle.AskFreshEtcd)
	}
}

func (h *history) resize(group string, count int) {
	for hosts := h.staying(group); len(hosts) != count; hosts = h.staying(group) {
		if len(hosts) < count {
			h.add(group, true)
		} else {
			h.do(hosts[h.random.IntN(len(hosts))], lifecycle.Leave)
		}
	}
}

// promised returns etcd's members, and which of them are up, once all that has been ordered has happened at once.
func (h *history) promised() (members map[string]bool, up func(string) bool) {
	members, down := maps.Clone(h.members), map[string]bool{}
	for _, host := range h.stored.Hosts {
		if host.EtcdPhase() == lifecycle.EtcdRemoving {
			delete(members, host.Name)
		}
		m := h.machines[host.Name]
		down[host.Name] = !host.EtcdPhase().RunsEtcd() || m.plan != planOf(host) && (m.runs != host.Runs || m.reboot != host.Reboots || host.Reinstall.Halts()) ||
			m.ordered != "" && m.failure == ""
	}
	return members, func(name string) bool { return h.answers(name) && !down[name] }
}

func (h *history) checkedDecision() {
	had, before := majority(h.promised()), map[string]State{}
	failed := map[string]string{}
	for _, host := range h.stored.Hosts {
		if before[host.Name] = host.State; h.machines[host.Name].failure != "" {
			failed[host.Name] = h.machines[host.Name].ordered
		}
	}
	outcome := h.decide()
	if had && !majority(h.promised()) && len(h.voters()) > 1 {
		h.fail("a step costs etcd its quorum. Before it: %+v", before)
	}
	for _, name := range outcome.Wipe {
		if h.members[name] {
			h.fail("%s is wiped while it votes", name)
		}
	}
	for _, name := range outcome.Reinstall {
		if host := h.stored.Host(name); h.machines[name].data != "" && host.IsSetUp() {
			h.fail("%s is reinstalled, and no order has given up its data", name)
		} else if failed[name] == host.Reinstall.Image {
			h.fail("the failed reinstall of %s is repeated", name)
		}
	}
	if moving := h.stored.those((*Host).isMoving); len(moving) > 1 {
		h.fail("%v change their membership at once", names(moving))
	}
	if updating := h.stored.those(func(o *Host) bool { return o.isWorker() && o.IsUpdating() && o.IsSetUp() && !o.IsLeaving() }); len(updating) > int(h.stored.Policy.MaxUnavailable) {
		h.fail("%v are out of service at once", names(updating))
	}
	for _, host := range h.stored.Hosts {
		was := before[host.Name]
		// A halted host may be put back to work at any time, and a failure be noted.
		updates := was.Update() != host.Update() && was.Reinstall.Stage != ReinstallHalting && host.Reinstall.Stage != ReinstallFailed
		if h.stored.Paused != "" && was.IsSetUp() && (was.EtcdPhase() != host.EtcdPhase() || updates || was.IsLeaving() && was.Phase() != host.Phase() || was.Runs != host.Runs) {
			h.fail("%s takes a step while the cluster is paused", host.Name)
		}
		disrupted := was.Reboots != host.Reboots || was.Runs.API.Version != host.Runs.API.Version || was.Runs.Node.Version != host.Runs.Node.Version ||
			host.Update() == lifecycle.Draining || host.Update() == lifecycle.Reinstalling && !h.machines[host.Name].dead
		if h.stored.Closed != "" && was.IsSetUp() && !was.IsUpdating() && disrupted {
			h.fail("%s begins a disruptive step while the window is closed", host.Name)
		}
		if was.EtcdPhase() == lifecycle.EtcdWaiting && host.EtcdPhase() == lifecycle.EtcdAdding && len(h.voters()) > len(h.staying(api.ControlPlaneGroup)) {
			h.fail("%s joins while etcd has a member too many", host.Name)
		}
		if was.EtcdPhase() == lifecycle.EtcdVoting && host.EtcdPhase() == lifecycle.EtcdRetiring && host.yields() && host.isSound() && len(h.voters()) <= len(h.staying(api.ControlPlaneGroup)) {
			h.fail("%s leaves before its successor has caught up", host.Name)
		}
		if was.EtcdPhase() == lifecycle.EtcdVoting && host.EtcdPhase() == lifecycle.EtcdRetiring && !host.yields() &&
			!majority(h.members, func(name string) bool { return name != host.Name && h.answers(name) }) {
			h.fail("%s gives up its data, and no majority has it", host.Name)
		}
	}
}

// checkSkew looks at what runs, which lags behind what has been ordered.
func (h *history) checkSkew() {
	var servers, others []string
	for _, host := range h.stored.Hosts {
		if m := h.machines[host.Name]; !m.dead && m.plan.given {
			if others = append(others, m.runs.Node.Version); host.IsControlPlane() && host.EtcdPhase() == lifecycle.EtcdVoting {
				servers, others = append(servers, m.runs.API.Version), append(others, m.runs.Controllers.Version)
			}
		}
	}
	if len(servers) == 0 {
		return
	}
	minor := func(version string) int {
		n, _ := strconv.Atoi(version[3:5])
		return n
	}
	if minor(slices.Max(others)) > minor(slices.Min(servers)) || minor(slices.Max(servers)) > minor(slices.Min(slices.Concat(servers, others)))+1 {
		h.fail("API servers %v run beside %v", servers, others)
	}
}

// converges ends the faults, and reports whether the cluster was in a state to finish. If it was, it must.
func (h *history) converges() bool {
	if h.stored.Paused, h.stored.Closed = "", ""; h.image == brokenImage || h.image == "" {
		h.image = "third"
	}
	for _, host := range slices.Clone(h.stored.Hosts) {
		m := h.machines[host.Name]
		if m.data = ""; m.dead && (!majority(h.members, h.answers) || h.random.IntN(2) == 0) {
			h.revive(host)
		}
	}
	for _, host := range slices.Clone(h.stored.Hosts) {
		if m := h.machines[host.Name]; m.dead && m.ordered == "" && !host.yields() {
			h.replace(host)
		}
	}
	var outcome Outcome
	for round := range 1500 {
		if oldest, newest := Versions(h.stored.Hosts); api.VersionObjection(oldest, newest, h.version) != "" {
			h.version = newest
		}
		if round%100 == 99 {
			h.now = h.now.Add(11 * time.Minute)
		}
		if round%500 == 499 {
			h.now = h.now.Add(rejoinWindow)
		}
		h.checkedDecision()
		outcome = h.round()
		if h.checkSkew(); outcome.Doing == "" && !slices.ContainsFunc(h.stored.Hosts, func(o *Host) bool { return h.machines[o.Name].lost || o.Unsettled() }) {
			break
		}
	}
	if !majority(h.members, h.answers) {
		return false
	}
	if outcome.Doing != "" {
		h.fail("the rollout does not finish: %+v", outcome)
	}
	if want := names(h.staying(api.ControlPlaneGroup)); !slices.Equal(h.voters(), want) {
		h.fail("etcd has %v, not %v", h.voters(), want)
	}
	for _, host := range h.stored.Hosts {
		if m := h.machines[host.Name]; m.runs != h.stored.Wanted[host.Group] || m.reboot != h.stored.Reboots || m.image != h.image {
			h.fail("%s is left at %+v", host.Name, m)
		}
	}
	return true
}
