// Package display keeps out of the store what only people read: the step that a host is at while it takes up a plan.
// The manager that holds the host's stream has the step in memory, other managers fetch it while somebody is looking,
// and the API lays it over the stored Host.
//
// Everything else that agents report is stored when it changes, because a decision rests on it or it must outlast the stream:
//
//	HostStatus
//	  Progress.Step               display, unless it comes with Done or a Problem, or belongs to no plan (a wipe)
//	  Progress.Plan, Done         rollouts, outage checks and power orders
//	  Progress.Problem, Program   the blocker that a condition names, also after the host has gone silent
//	  Phase, Claim, LastServed    who may have the host, and who may see it
//	  Address, Addresses, Network placement and the cutting of ranges
//	  Facts                       placement and agents' upgrades. OS and Kernel change only with a boot, and describe a host that is off
//	  Conditions, Power           placement and repairs
//	  Volumes                     whether the host may leave
//	  Certificates, Upgrade       rotations and agents' upgrades
//	  CachedRelease               changes once for each Release, and describes a host that is off
//	Observation
//	  Plan, Serving, Usable, Settled, Etcd, Nodes    rollouts and Ready
//	  Problem, Nodes.Why, Overrides                  the blocker that a condition or an event names
//	  Volumes                                        whether a host may leave
//	  Apps, Balanced                                 Apps' conditions and the ports that are held
package display

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// Working is the step that the store has in place of all that are display.
const Working = "taking up its plan"

// step is where a host is in one plan of one claim. The zero step is none.
type step struct {
	Claim string `json:"claim,omitempty"`
	Plan  string `json:"plan,omitempty"`
	Name  string `json:"name,omitempty"`
}

// Take notes the step in a host's report, which must have been bounded, and returns the report as it is to be stored.
// Reports that differ only in their steps come out equal. A nil Board takes nothing.
func (b *Board) Take(host string, report *protocol.Report) *protocol.Report {
	// At format 1 there may be managers that can show only what is stored.
	if b == nil || b.records.Snapshot().Format() < 2 {
		return report
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	progress := report.Progress
	if progress == nil || progress.Done || progress.Problem != "" || progress.Plan == "" {
		// Watchers get no event for this. They keep the last step until the commit that stores the new progress.
		delete(b.own.steps, host)
		return report
	}
	b.set(b.own, host, step{Claim: report.Claim, Plan: progress.Plan, Name: progress.Step})
	stored := *report
	stored.Progress = &api.HostProgress{Step: Working, Plan: progress.Plan}
	return &stored
}

// Drop forgets the step of a host whose stream has ended.
func (b *Board) Drop(host string) {
	if b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.set(b.own, host, step{})
	}
}

// Covers reports whether a stored record has a place for a step.
func (*Board) Covers(stored store.Object) bool {
	host, _ := stored.(*api.Host)
	if host == nil || host.Status.Claim == nil || host.Status.Progress == nil {
		return false
	}
	progress := host.Status.Progress
	return progress.Step == Working && !progress.Done && progress.Problem == "" && record.IsConnected(host)
}

// Show returns a Host with its present step, or the record itself if no step is known for its claim and its plan.
// The first call in a while waits briefly for the other managers.
func (b *Board) Show(stored store.Object) store.Object {
	if !b.Covers(stored) {
		return stored
	}
	host := stored.(*api.Host)
	// While an agent moves, two managers have a step for it. The one that was heard last counts.
	var newest heard
	sources := b.look()
	b.mu.Lock()
	for _, from := range append(sources, b.own) {
		if h := from.steps[host.Name]; h.Claim == host.Status.Claim.UID && h.Plan == host.Status.Progress.Plan && h.at > newest.at {
			newest = h
		}
	}
	b.mu.Unlock()
	if newest.Name == "" {
		return stored
	}
	shown := *host
	shown.Status.Progress = &api.HostProgress{Step: newest.Name, Plan: newest.Plan}
	return &shown
}
