package fleet

import (
	"reflect"
	"time"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

const (
	// minimumGrace covers an agent's longest wait between attempts to connect.
	minimumGrace = 10 * time.Second
	// longestCrowd is how far the arrival of other agents can stretch a host's first grace period.
	longestCrowd = 2 * time.Minute
)

// link is what is known of one host's agent. Only the records and the agent's own streams change it; reading it never does.
type link struct {
	// session is nil between streams, and silentAt then says when the host stops being waited for.
	session  *session
	silentAt time.Time
	report   *protocol.Report
	// awaited is set until the host's first stream since it became this manager's to judge.
	awaited bool
}

// deadline is when a host without a stream counts as silent. While awaited agents keep arriving, this host's may be
// in line behind them: a manager that takes long to admit a whole site must not blame the last hosts for it.
func (l *link) deadline(lastArrival time.Time) time.Time {
	extra := lastArrival.Add(minimumGrace).Sub(l.silentAt)
	if !l.awaited || extra < 0 {
		return l.silentAt
	}
	return l.silentAt.Add(min(extra, longestCrowd))
}

func (l *link) isConnected() bool { return l.session != nil && l.report != nil }

// Liveness is whether an agent is there.
type Liveness int

const (
	// Undecided hosts have no stream but are within a grace period, or are not this manager's to judge. What is stored about them stands.
	Undecided Liveness = iota
	// Connected hosts have a stream and have reported.
	Connected
	// Silent hosts have outlasted the grace period.
	Silent
)

// Presence is a host as this manager knows it now.
type Presence struct {
	Liveness Liveness
	// Report is set when Connected, and Skew is then how far the host's clock is ahead.
	Report *protocol.Report
	Skew   time.Duration
	// DecidedAt is when to ask again about a host that is Undecided.
	DecidedAt time.Time
}

// Presence returns what is known of a host's agent. Asking changes nothing.
func (f *Fleet) Presence(host string) Presence {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch l := f.hosts[host]; {
	case l != nil && l.isConnected():
		return Presence{Liveness: Connected, Report: l.report, Skew: time.Duration(l.session.skew.Load())}
	case l == nil || f.cutOff.Load():
		return Presence{Liveness: Undecided, DecidedAt: f.graceEnd()}
	case time.Now().Before(l.deadline(f.lastArrival)):
		return Presence{Liveness: Undecided, DecidedAt: l.deadline(f.lastArrival)}
	}
	return Presence{Liveness: Silent}
}

// CountConnected returns how many hosts are Connected.
func (f *Fleet) CountConnected() (count int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, l := range f.hosts {
		if l.isConnected() {
			count++
		}
	}
	return count
}

// OnChange has changed called with a host's name whenever its Presence may have changed, in place of any earlier function.
func (f *Fleet) OnChange(changed func(host string)) { f.onChange.Store(&changed) }

func (f *Fleet) changed(host string) {
	if changed := f.onChange.Load(); changed != nil {
		(*changed)(host)
	}
}

func (f *Fleet) graceEnd() time.Time {
	return time.Now().Add(max(minimumGrace, 2*protocol.MissedHeartbeats*f.Heartbeat))
}

// await starts a host's grace period: its agent may be on its way here from a manager that died. f.mu must be held.
func (f *Fleet) await(host string) { f.hosts[host] = &link{silentAt: f.graceEnd(), awaited: true} }

// settle awaits a host that has become this manager's to judge, and forgets one that has ceased to be, so that it gets
// a new grace period if it returns. f.mu must be held.
func (f *Fleet) settle(view store.View, host string) {
	switch l := f.hosts[host]; {
	case l != nil && l.session != nil:
	case record.JudgeOf(view, host) != f.Name || record.Hosts.Get(view, host) == nil:
		delete(f.hosts, host)
	case l == nil:
		f.await(host)
	}
}

func (f *Fleet) attach(s *session) {
	f.streams.Add(1)
	f.mu.Lock()
	old := f.hosts[s.host]
	f.hosts[s.host] = &link{session: s, silentAt: f.graceEnd()}
	if old != nil && old.awaited && time.Now().Before(old.deadline(f.lastArrival)) {
		f.lastArrival = time.Now()
	}
	f.mu.Unlock()
	if old != nil && old.session != nil {
		go old.session.close()
	}
}

// detach leaves a host time to come back: its agent may be restarting, or this manager may have been the one that stalled.
func (f *Fleet) detach(s *session) {
	defer s.close()
	f.streams.Add(-1)
	f.mu.Lock()
	if l, view := f.hosts[s.host], f.Store.Snapshot(); l != nil && l.session == s {
		f.Steps.Drop(s.host)
		*l = link{silentAt: time.Now().Add(2 * f.Heartbeat)}
		if !s.linked.Load() || !f.holdsLink(view, s.host) {
			delete(f.hosts, s.host)
		}
		f.settle(view, s.host)
	}
	f.mu.Unlock()
	f.changed(s.host)
}

// setReport wakes nobody for a report that differs only in what is for display.
func (f *Fleet) setReport(s *session, report *protocol.Report) {
	var old *protocol.Report
	f.mu.Lock()
	if l := f.hosts[s.host]; l != nil && l.session == s {
		report = f.Steps.Take(s.host, report)
		old, l.report = l.report, report
	}
	f.mu.Unlock()
	if !reflect.DeepEqual(old, report) {
		f.changed(s.host)
	}
}
