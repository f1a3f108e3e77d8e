package fleet

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// subject is whose plans are to be worked out again: a cluster's, by its UID, or one host's, or with neither set, everyone's.
// Changes that arrive while it waits in the queue cost nothing more.
type subject struct{ cluster, host string }

func (f *Fleet) replan(whose subject) {
	switch view := f.Store.Snapshot(); {
	case whose.host != "":
		if s := f.session(whose.host); s != nil {
			if plan, ok := s.wholePlan(view); ok {
				s.offer(view, plan)
			}
		}
	case whose.cluster != "":
		f.replanCluster(view, record.Allocations.Get(view, whose.cluster))
	default:
		clusters := sets.New[string]()
		for _, s := range f.sessions() {
			if holder, _ := record.HolderOf(view, s.host); holder == nil {
				f.replans.Add(subject{host: s.host})
			} else {
				clusters.Insert(holder.Name)
			}
		}
		for uid := range clusters {
			f.replans.Add(subject{cluster: uid})
			f.seals.add(uid)
		}
	}
}

// replanCluster does no work for hosts whose streams other managers hold.
func (f *Fleet) replanCluster(view store.View, allocation *record.Allocation) {
	if allocation == nil || isWithheld(view, allocation) {
		return
	}
	var plans *plan.Cluster
	for _, claim := range allocation.Claims {
		if s := f.session(claim.Host); s != nil && s.isServed(view) {
			if plans == nil {
				plans = plan.ForCluster(view, allocation)
			}
			s.offer(view, plans.Plan(claim))
		}
	}
}

func (s *session) wholePlan(view store.View) (_ protocol.Plan, ok bool) {
	if holder, _ := record.HolderOf(view, s.host); isWithheld(view, holder) || !s.isServed(view) {
		return protocol.Plan{}, false
	}
	return plan.ForHost(view, s.host), true
}

// sendable returns what of a plan this agent may be sent, and whether to send anything.
func (s *session) sendable(view store.View, plan protocol.Plan) (_ protocol.Plan, ok bool) {
	// An unverified host gets nothing to run. That leaves it the wipe of a deleted cluster, whose plans are not withheld.
	if plan.Node != nil && record.IsUnverified(view, s.host) {
		return plan, false
	}
	plan, ok = s.denials.filter(view, plan)
	return markSnapshotOrder(s.withinSkew(plan)), ok
}

// offer sends a plan, unless the agent has been offered an equal one, or one from a later view.
// What is sendable can change without a new revision, so that is decided under the lock too.
func (s *session) offer(view store.View, plan protocol.Plan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	plan, ok := s.sendable(view, plan)
	if !ok || view.Revision() < s.revision {
		return
	}
	s.revision = view.Revision()
	if summary := plan.Summary(); s.offered != summary {
		s.offered = summary
		s.post(planSlot, protocol.Down{Plan: new(plan)})
	}
}
