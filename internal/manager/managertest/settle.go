package managertest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Settle returns once the running managers' controllers have dealt with every change, and each agent has been offered the plan that
// the records give. It is the barrier before a look at what must not have happened. No manager may be cut off from the store.
func (s *Site) Settle() {
	s.T.Helper()
	s.Eventually("the site is at rest", func() error {
		revision := s.revision()
		for name, in := range s.running() {
			if busy := in.Controllers.Busy(revision); busy != "" {
				return fmt.Errorf("the controller %s of %s is at work", busy, name)
			}
		}
		if err := s.stalePlans(); err != nil {
			return err
		}
		if now := s.revision(); now != revision {
			return fmt.Errorf("the store has moved on to revision %d", now)
		}
		return nil
	})
}

// Rescan has every controller look at every record again, as after a failover, and returns what they write. At rest that is
// nothing, unless one of them has missed a trigger. Writes that may follow from an agent's report are not returned.
func (s *Site) Rescan() []store.Change {
	s.T.Helper()
	reports := func() (total int64) {
		for _, in := range s.running() {
			total += in.Controllers.Added()
		}
		return total
	}
	heard := reports()
	var before uint64
	for before != s.revision() {
		before = s.revision()
		s.Settle()
	}
	for _, in := range s.running() {
		in.Controllers.Rescan()
	}
	s.Settle()
	changes, err := s.First.insides.Load().Records.Snapshot().Since(before)
	s.Must(err)
	if len(changes) == 0 || reports() == heard {
		return changes
	}
	// A missed trigger often leads to new plans, and so to reports. But no report begins with a write to one of these kinds.
	if slices.Contains([]*store.Kind{record.Clusters.Kind, record.StoredOptions.Kind, record.Allocations.Kind, record.Apps.Kind, record.Publications.Kind}, changes[0].Kind) {
		return changes[:1]
	}
	return nil
}

func (s *Site) running() map[string]*manager.Insides {
	running := map[string]*manager.Insides{}
	for _, m := range s.managers {
		if in := m.insides.Load(); in != nil {
			running[m.Name] = in
		}
	}
	return running
}

func (s *Site) revision() (newest uint64) {
	for _, in := range s.running() {
		newest = max(newest, in.Records.Snapshot().Revision())
	}
	return newest
}

func (s *Site) stalePlans() error {
	for name, in := range s.running() {
		if stale := in.Fleet.StalePlans(in.Records.Snapshot()); len(stale) > 0 {
			return fmt.Errorf("on %s: %s", name, strings.Join(stale, "; "))
		}
	}
	return nil
}

// cleanUp has stop called when the test ends. Before anything stops, every test is held to leaving no plan stale.
func (s *Site) cleanUp(stop func()) {
	s.T.Cleanup(func() {
		defer stop()
		if !s.ended && !s.T.Failed() {
			s.ended = true
			s.Eventually("no plan is stale", s.stalePlans)
		}
	})
}
