package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
)

// world is a cluster as it really is. Its agents and its steward act late, and its etcd refuses nothing.
type world struct {
	stored   Cluster
	machines map[string]*machine
	// members is etcd's own list, and false for a learner.
	members map[string]bool
	nodes   map[string]bool
	report  report
	now     time.Time
	named   int

	version, options string
	saved            string
	site             Silence
	// image is every group's. An install of brokenImage fails once it has written over the disk.
	image string
}

type machine struct {
	dead bool
	// plan is the last that the agent took up, and done is whether its programs have come up since.
	plan   plan
	done   bool
	runs   Setups
	etcd   bool
	reboot int
	// lost is set while the data of the number in plan is gone.
	lost bool
	system
}

type report struct {
	orders  string
	serving bool
	nodes   map[string]Node
	members map[string]EtcdStatus
}

func newWorld(controlPlanes, workers int) *world {
	w := &world{machines: map[string]*machine{}, members: map[string]bool{}, nodes: map[string]bool{}, now: time.Unix(1e9, 0), version: "v1.33.4"}
	w.stored.Groups = []api.WorkerGroup{{Name: api.ControlPlaneGroup}, {Name: "general"}}
	for range controlPlanes {
		w.members[w.add(api.ControlPlaneGroup, false).Name] = true
	}
	for range workers {
		w.add("general", false)
	}
	w.settle()
	return w
}

func (w *world) add(group string, joining bool) *Host {
	w.named++
	h := &Host{Name: fmt.Sprintf("h%02d", w.named), Group: group, HasBMC: true, State: w.stored.NewState()}
	switch {
	case !joining:
		w.do(h, lifecycle.Found)
	case group == api.ControlPlaneGroup:
		w.do(h, lifecycle.JoinControlPlane)
	default:
		w.do(h, lifecycle.Join)
	}
	w.stored.Hosts, w.machines[h.Name] = append(w.stored.Hosts, h), &machine{reboot: h.Reboots, system: system{image: firstImage}}
	return h
}

// do stands for what other controllers do to a claim.
func (w *world) do(h *Host, events ...lifecycle.Event) {
	for _, event := range events {
		if err := h.Do(event, w.now); err != nil {
			panic(fmt.Sprintf("%s: %v\n%s", h.Name, err, w))
		}
	}
}

func (w *world) replace(h *Host) {
	w.do(h, lifecycle.Leave)
	w.add(h.Group, true)
}

func (w *world) staying(group string) []*Host {
	return w.stored.those(func(h *Host) bool { return h.Group == group && !h.yields() })
}

type plan struct {
	given bool
	runs  Setups
	etcd  lifecycle.EtcdPhase
	data  int
	since time.Time
	halt  bool
}

func planOf(h *Host) plan {
	return plan{h.IsSetUp(), h.Runs, h.EtcdPhase(), h.EtcdData, h.UpdateSince(), h.Reinstall.Halts()}
}

func (w *world) orders() string {
	orders := w.stored.Steward + strconv.Itoa(w.stored.Step)
	for _, h := range w.stored.Hosts {
		orders += h.Name + string(h.Update()) + strconv.FormatBool(h.Phase() == lifecycle.Removing)
	}
	return orders
}

// work has a host's agent take one step: it stops what its plan changes, or has it running again.
func (w *world) work(h *Host) {
	switch m := w.machines[h.Name]; {
	case m.ordered != "" && m.failure == "":
		w.install(h)
	case m.dead || !h.IsSetUp():
	case m.plan != planOf(h):
		m.etcd = m.etcd && h.EtcdPhase().RunsEtcd() && m.runs == h.Runs && m.reboot == h.Reboots && !h.Reinstall.Halts()
		m.lost = m.lost && h.EtcdPhase().RunsEtcd() && m.plan.data == h.EtcdData
		m.plan, m.done, m.runs = planOf(h), false, h.Runs
		if h.Update() == lifecycle.Rebooting {
			m.reboot = h.Reboots
		}
	case m.plan.halt:
		m.done = true
	case m.lost:
	default:
		m.done, m.etcd = true, h.IsControlPlane() && h.EtcdPhase().RunsEtcd()
	}
}

func (w *world) answers(name string) bool { return !w.machines[name].dead && w.machines[name].etcd }

// majority reports whether more than half of these members vote and are up.
func majority(members map[string]bool, up func(string) bool) bool {
	balance := 0
	for name, votes := range members {
		if votes && up(name) {
			balance++
		} else if votes {
			balance--
		}
	}
	return balance > 0
}

// steward carries out the orders, and reports.
func (w *world) steward() {
	if steward := w.machines[w.stored.Steward]; steward == nil || steward.dead {
		return
	}
	r := report{orders: w.orders(), nodes: map[string]Node{}, members: map[string]EtcdStatus{}}
	if majority(w.members, w.answers) {
		for _, h := range w.stored.Hosts {
			votes, listed := w.members[h.Name]
			switch {
			case h.EtcdPhase() == lifecycle.EtcdAdding || h.EtcdPhase() == lifecycle.EtcdLearning:
				w.members[h.Name] = votes || listed && h.EtcdPhase() == lifecycle.EtcdLearning && w.answers(h.Name)
			case h.EtcdPhase() == lifecycle.EtcdRemoving || h.EtcdPhase() == lifecycle.EtcdAbandoning || !votes:
				delete(w.members, h.Name)
			}
			w.nodes[h.Name] = h.Phase() != lifecycle.Removing && (w.nodes[h.Name] || !h.IsLeaving())
		}
	}
	r.serving = majority(w.members, w.answers)
	for name, votes := range w.members {
		r.members[name] = EtcdStatus{Listed: true, Learner: !votes, Healthy: r.serving && w.answers(name)}
	}
	for _, h := range w.stored.Hosts {
		if r.serving && w.nodes[h.Name] {
			r.nodes[h.Name] = Node{Exists: true, Ready: !w.machines[h.Name].dead && w.machines[h.Name].plan.given, Drained: h.KeepsDrained()}
		}
	}
	w.report = r
}

// kill is seen at once. No step can allow for a failure that comes after it.
func (w *world) kill(h *Host) {
	m := w.machines[h.Name]
	m.dead, m.etcd, m.done = true, false, false
	if member, listed := w.report.members[h.Name]; listed {
		member.Healthy = false
		w.report.members[h.Name] = member
	}
	if node, exists := w.report.nodes[h.Name]; exists {
		node.Ready = false
		w.report.nodes[h.Name] = node
	}
}

// lose has a member's host boot without its data.
func (w *world) lose(h *Host) {
	w.kill(h)
	w.machines[h.Name].dead, w.machines[h.Name].lost = false, true
}

// decide runs Next on what a manager would know.
func (w *world) decide() Outcome {
	c := &w.stored
	w.now = w.now.Add(time.Millisecond)
	c.Seen, c.Serving, c.Saved = w.report.orders == w.orders(), w.report.serving, w.saved == w.version
	c.Site = func() Silence { return w.site }
	setup := Setup{Version: w.version, Options: w.options, Restarts: c.Restarts}
	c.Wanted = map[string]Setups{api.ControlPlaneGroup: {setup, setup, setup}, "general": {Node: setup}}
	for _, h := range c.Hosts {
		m := w.machines[h.Name]
		h.Connected, h.Well, h.Current = !m.dead, m.done, m.done && m.plan == planOf(h)
		if lost := m.lost && m.plan == planOf(h) && !m.plan.halt; lost != h.LostEtcdData {
			h.LostEtcdData, h.Problem = lost, map[bool]string{true: "etcd has lost its data"}[lost]
		}
		h.Node, h.Etcd = w.report.nodes[h.Name], w.report.members[h.Name]
	}
	w.observeSystems()
	outcome := Next(c, w.now)
	if outcome.Fault != nil {
		panic(fmt.Sprintf("%v\n%s", outcome.Fault, w))
	}
	w.orderInstalls(outcome)
	if outcome.Snapshot && w.report.serving {
		w.saved = w.version
	}
	c.Hosts = slices.DeleteFunc(c.Hosts, func(h *Host) bool { return slices.Contains(outcome.Wipe, h.Name) })
	for _, name := range outcome.Wipe {
		*w.machines[name] = machine{dead: true}
	}
	return outcome
}

// round has everybody take one step.
func (w *world) round() Outcome {
	outcome := w.decide()
	for _, h := range w.stored.Hosts {
		w.work(h)
	}
	w.steward()
	return outcome
}

func (w *world) settle() (outcome Outcome) {
	for range 50 {
		outcome = w.round()
	}
	return outcome
}

func (w *world) String() string {
	text := fmt.Sprintf("wanted %s %q, steward %s, members %v\n", w.version, w.options, w.stored.Steward, w.members)
	for _, h := range w.stored.Hosts {
		text += fmt.Sprintf("%s %s dead=%t lost=%t %s runs=%v %+v %+v\n", h.Name, h.Group, w.machines[h.Name].dead, w.machines[h.Name].lost, h.Describe(), h.Runs, h.Reinstall, h.OS)
	}
	return text
}

func (w *world) voters() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.members)), func(name string) bool { return !w.members[name] })
}
