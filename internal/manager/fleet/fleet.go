// Package fleet is the manager's side of the agents: it enrols them, holds their streams, sends each its plan,
// and knows who is alive. That knowledge lives in memory; the host controller stores what changes.
// An agent may be connected to any manager, and a Link records which.
package fleet

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/filestore"
	"github.com/muster/muster/internal/manager/membership/peer"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

const (
	// minimumGrace covers an agent's longest wait between attempts to connect.
	minimumGrace = 10 * time.Second
	// longestCrowd is how far the arrival of other agents can stretch a host's first grace period.
	longestCrowd = 2 * time.Minute
)

// Config is what a Fleet works with.
type Config struct {
	// Name and Version are this manager's.
	Name      string
	Version   string
	Store     *store.Store
	Site      *auth.Site
	Peers     *peer.Client
	Files     *filestore.Store
	Heartbeat time.Duration
	Log       *slog.Logger
}

// Fleet is the agents that this manager hears from.
type Fleet struct {
	Config

	downloads chan struct{}
	paces     paces
	stopped   atomic.Bool
	cutOff    atomic.Bool
	onChange  atomic.Pointer[func(host string)]

	mu    sync.Mutex
	hosts map[string]*link
	// lastArrival is when the latest awaited agent connected.
	lastArrival time.Time
}

// link is what is known of one host's agent since the host became this manager's to judge.
type link struct {
	// session is nil between streams, and silentAt then says when the host stops being waited for.
	session  *session
	silentAt time.Time
	report   *protocol.Report
	// awaited is set during the first grace period.
	awaited bool
	// courier is the session's, once its host has been in a control plane.
	courier *courier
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

// Liveness is whether an agent is there.
type Liveness int

const (
	// Undecided hosts have no stream but are within a grace period. What is stored about them stands.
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
	// DecidedAt is set when Undecided.
	DecidedAt time.Time
}

// New returns a Fleet that has heard from nobody.
func New(config Config) *Fleet {
	const parallelDownloads = 32
	return &Fleet{Config: config, hosts: map[string]*link{}, downloads: make(chan struct{}, parallelDownloads)}
}

// OnChange has changed called with a host's name whenever its Presence may have changed, in place of any earlier function.
func (f *Fleet) OnChange(changed func(host string)) { f.onChange.Store(&changed) }

func (f *Fleet) changed(host string) {
	if changed := f.onChange.Load(); changed != nil {
		(*changed)(host)
	}
}

// Presence returns what is known of the agent of a host that is this manager's to judge.
// The first question about a host starts its grace period: its agent may be on its way here from a manager that died.
func (f *Fleet) Presence(host string) Presence {
	f.mu.Lock()
	defer f.mu.Unlock()
	l := f.hosts[host]
	if l == nil {
		l = &link{silentAt: f.graceEnd(), awaited: true}
		f.hosts[host] = l
	}
	switch deadline := l.deadline(f.lastArrival); {
	case l.session != nil && l.report != nil:
		return Presence{Liveness: Connected, Report: l.report, Skew: time.Duration(l.session.skew.Load())}
	case f.cutOff.Load():
		return Presence{Liveness: Undecided, DecidedAt: f.graceEnd()}
	case time.Now().Before(deadline):
		return Presence{Liveness: Undecided, DecidedAt: deadline}
	}
	l.awaited = false
	return Presence{Liveness: Silent}
}

func (f *Fleet) graceEnd() time.Time {
	return time.Now().Add(max(minimumGrace, 2*protocol.MissedHeartbeats*f.Heartbeat))
}

func (f *Fleet) session(host string) *session {
	f.mu.Lock()
	defer f.mu.Unlock()
	if l := f.hosts[host]; l != nil {
		return l.session
	}
	return nil
}

func (f *Fleet) sessions() []*session {
	f.mu.Lock()
	defer f.mu.Unlock()
	var all []*session
	for _, l := range f.hosts {
		if l.session != nil {
			all = append(all, l.session)
		}
	}
	return all
}
