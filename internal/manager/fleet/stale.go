package fleet

import (
	"fmt"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// StalePlans compares the plan and the seal that each agent was last offered with what the records give now, and returns
// a line for each that differs, and for each kind that was read though it is no input. Shortly after the last change it is empty.
func (f *Fleet) StalePlans(view *store.Snapshot) (stale []string) {
	forPlans, forSeals := readKinds{view, sets.New[*store.Kind]()}, readKinds{view, sets.New[*store.Kind]()}
	for _, s := range f.sessions() {
		s.mu.Lock()
		offered, sealed := s.offered, s.sealed
		s.mu.Unlock()
		if plan, ok := s.wholePlan(forPlans); ok {
			if plan, ok = s.sendable(forPlans, plan); ok && plan.Summary() != offered {
				stale = append(stale, fmt.Sprintf("%s was offered the plan %q, and the records give %q", s.host, offered, plan.Summary()))
			}
		}
		if allocation, claim := record.HolderOf(view, s.host); claim != nil && claim.IsControlPlane() {
			if records, keepers := f.sealable(forSeals, allocation); keepers[s] != "" && sealed != (sealID{records.Digest(), f.Store.Keys().ID()}) {
				stale = append(stale, fmt.Sprintf("%s has not been sent the present seal of cluster %s", s.host, allocation.Cluster))
			}
		}
	}
	stale = append(stale, forPlans.beyond("plans", f.planInputs())...)
	stale = append(stale, forSeals.beyond("seals", slices.Concat(f.planInputs(), f.sealInputs()))...)
	slices.Sort(stale)
	return stale
}

// readKinds is a view that notes what is read from it.
type readKinds struct {
	store.View
	kinds sets.Set[*store.Kind]
}

func (r readKinds) Get(kind *store.Kind, key string) store.Object {
	r.kinds.Insert(kind)
	return r.View.Get(kind, key)
}

func (r readKinds) Scan(kind *store.Kind, prefix, from string) iter.Seq[store.Object] {
	r.kinds.Insert(kind)
	return r.View.Scan(kind, prefix, from)
}

func (r readKinds) beyond(what string, inputs []controller.Input) (lines []string) {
	for _, input := range inputs {
		r.kinds.Delete(input.Kinds...)
	}
	for kind := range r.kinds {
		lines = append(lines, fmt.Sprintf("%s are made from %s, which is not among their inputs", what, kind.Name))
	}
	return lines
}
