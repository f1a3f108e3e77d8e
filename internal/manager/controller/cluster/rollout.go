package cluster

import (
	"fmt"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/rollout"
	"github.com/muster/muster/internal/waves"
)

// Like mostEvents, mostOptions keeps a transaction within what every store takes. One Options may have 128 KiB.
const (
	mostEvents  = 8
	mostOptions = 1
)

// advance takes the steps that the hosts' progress allows.
func (r *Reconciler) advance(tx *store.Tx, s *survey, now time.Time) (rollout.Outcome, error) {
	cluster, next := s.cluster, record.DraftOf(tx, s.allocation)
	if token := cluster.InEffect().Rollout.Reboot; token != "" && token != next.Reboot {
		next.Reboot, next.Reboots = token, next.Reboots+1
	}
	c := s.observe(next.Allocation)
	c.Site = func() rollout.Silence { return r.silence.count(r.Store) }
	var opening time.Time
	if maintenance := cluster.InEffect().Maintenance; !waves.IsOpen(maintenance, now) {
		opening = waves.Opening(maintenance, now)
		c.Closed = fmt.Sprintf("the maintenance window opens on %s. To go on before that, set spec.maintenance.openUntil", waves.Stamp(opening))
	}
	wanted, options, unworkable := plan.Wanted(tx, cluster, s.allocation)
	complete, err := storeOptions(tx, options)
	if err != nil {
		return rollout.Outcome{}, err
	}
	if complete {
		c.Wanted = wanted
	}

	outcome := rollout.Next(c, now)
	if outcome.Fault != nil {
		return outcome, outcome.Fault
	}
	if !opening.IsZero() && outcome.Doing != "" {
		outcome.Wake = earliest(outcome.Wake, opening)
	}
	if unworkable != nil {
		outcome.Blocker = rollout.Note{Reason: api.ReasonBlocked, Message: unworkable.Error()}
	}
	if !complete {
		outcome.Doing, outcome.Wake = "reading its settings", now
	}
	next.Take(c)
	if err := orderReinstalls(tx, next, outcome); err != nil {
		return outcome, err
	}
	for _, name := range outcome.Wipe {
		if err := orderWipe(tx, next, name, lifecycle.Wipe); err != nil {
			return outcome, err
		}
	}
	if c.Paused == "" {
		if err := s.handOverFront(next); err != nil {
			return outcome, err
		}
	}
	s.finishRestore(next)
	s.orderSnapshots(next, &outcome, now)
	record.PruneOptions(tx, next.Allocation, options)
	for action, names := range map[api.PowerAction][]string{api.PowerActionCycle: outcome.PowerCycle, api.PowerActionOff: outcome.PowerOff} {
		for _, name := range names {
			if err := record.OrderRepairPower(tx, name, action); err != nil {
				return outcome, err
			}
		}
	}
	for _, note := range outcome.Events[:min(len(outcome.Events), mostEvents)] {
		if err := record.AddEvent(tx, "Cluster", cluster, record.Event{Warning: note.Warning, Reason: note.Reason, Message: note.Message}); err != nil {
			return outcome, err
		}
	}
	return outcome, record.Advance(tx, next)
}

// observe adds what agents and the steward have said to an allocation's rollout.
func (s *survey) observe(allocation *record.Allocation) *rollout.Cluster {
	c := allocation.Rollout()
	c.Groups, c.Policy, c.Saved = s.cluster.InEffect().Groups(), s.cluster.InEffect().Rollout, s.orders.SavedFor == allocation.Version
	c.KeepsPods = func(from, to string) bool {
		was, next := record.Releases.Get(s.view, from), record.Releases.Get(s.view, to)
		return was != nil && next != nil && next.KeepsPodsOf(was)
	}
	c.Seen, c.Serving = s.reportIsCurrent && s.report.Etcd != nil, s.report.Serving
	c.EtcdIsFull = s.etcdIsFull()
	if s.cluster.Spec.Paused {
		c.Paused = s.whyPaused()
	}
	for _, h := range c.Hosts {
		claim, host := *s.allocation.ClaimOn(h.Name), record.Hosts.Get(s.view, h.Name)
		progress := progressOf(host, claim)
		h.Connected, h.Well = record.IsConnected(host), progress.Done
		if host != nil {
			h.HasBMC, h.Drain = host.Spec.BMC != nil, host.Spec.Drain || claim.Drain
		}
		s.observeData(h, claim)
		if h.Unsettled() || progress.Problem != "" {
			if s.followsPlan(claim) {
				h.Current, h.Problem = progress.Done, problemOf(claim, progress)
				h.LostEtcdData = record.HasLostEtcdData(host) && record.AwaitsFormat(s.view, record.RejoinFormat) == nil
				h.PastEtcd = protocol.TierOf(progress.Program) != protocol.TierNode && progress.Program != "etcd"
			} else if progress.Plan == "" {
				// The agent fails before it gets to any plan.
				h.Problem = problemOf(claim, progress)
			}
		}
		node, exists := s.nodes[h.Name]
		h.Node = rollout.Node{Exists: exists, Ready: node.Ready, Drained: node.Drained, Why: node.Why}
		h.Etcd = record.MemberOn(s.report.Etcd, h.Name)
	}
	s.observeSystems(c)
	return c
}

func (s *survey) etcd() protocol.EtcdReport {
	if s.report.Etcd == nil {
		return protocol.EtcdReport{}
	}
	return *s.report.Etcd
}

// problemOf says what keeps failing on a host, and where to read more.
func problemOf(claim record.Claim, progress api.HostProgress) string {
	switch {
	case progress.Problem == "":
		return ""
	case progress.Step == protocol.StepCheckingEtcdData:
		return fmt.Sprintf("%s. Unless it joins anew by itself, run `muster host rejoin %s`", progress.Problem, claim.Host)
	case progress.Program == "":
		return progress.Step + ": " + progress.Problem
	}
	problem := fmt.Sprintf("%s: %s. See `muster host logs %s %s`", progress.Step, progress.Problem, claim.Host, progress.Program)
	if progress.Program == "etcd" && claim.EtcdPhase() == lifecycle.EtcdVoting && !claim.IsUpdating() {
		problem += fmt.Sprintf(", and if its data is damaged run `muster host rejoin %s`", claim.Host)
	}
	return problem
}

// storeOptions stores some of the wanted Options, and reports whether all are there now.
func storeOptions(tx *store.Tx, wanted map[string]*record.Options) (complete bool, err error) {
	stored := 0
	for _, options := range wanted {
		if record.StoredOptions.Get(tx, store.KeyOf(options)) != nil {
			continue
		}
		if stored++; stored > mostOptions {
			return false, nil
		}
		if err := record.StoredOptions.Put(tx, options); err != nil {
			return false, err
		}
	}
	return true, nil
}
