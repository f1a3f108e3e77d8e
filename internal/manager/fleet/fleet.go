// Package fleet is the manager's side of the agents: it enrols them, holds their streams, sends each its plan,
// and knows who is alive. That knowledge lives in memory; the host controller stores what changes.
package fleet

import (
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/blob"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// minimumStartGrace covers an agent's longest wait between attempts to connect.
const minimumStartGrace = 10 * time.Second

// Config is what a Fleet works with.
type Config struct {
	Store     *store.Store
	Site      *auth.Site
	Files     blob.Dir
	Heartbeat time.Duration
	Log       *slog.Logger
}

// Fleet is the agents that this manager hears from.
type Fleet struct {
	Config

	// Changed is called with a host's name whenever its Presence may have changed. Set it before serving.
	Changed func(host string)

	graceEnds time.Time
	downloads chan struct{}
	stopped   atomic.Bool

	mu    sync.Mutex
	hosts map[string]*link
}

// link is what is known of one host's agent since this manager started.
type link struct {
	// session is nil between streams, and silentAt then says when the host stops being given the benefit of the doubt.
	session  *session
	silentAt time.Time
	report   *protocol.Report
	skew     time.Duration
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

// New returns a Fleet whose grace period starts now.
func New(config Config) *Fleet {
	const parallelDownloads = 32
	return &Fleet{
		Config: config, Changed: func(string) {}, hosts: map[string]*link{}, downloads: make(chan struct{}, parallelDownloads),
		graceEnds: time.Now().Add(max(minimumStartGrace, 2*protocol.MissedHeartbeats*config.Heartbeat)),
	}
}

// Register adds the agents' routes. Each does its own authentication.
func (f *Fleet) Register(mux *http.ServeMux) {
	mux.Handle("POST "+protocol.JoinPath, route.JSON(f.join))
	mux.Handle("GET "+protocol.EnrolledPath, route.JSON(f.enrolled))
	mux.Handle("POST "+protocol.CertificatesPath, route.JSON(f.certificates))
	mux.HandleFunc("GET "+protocol.StreamPath, f.stream)
	mux.HandleFunc("GET "+protocol.FilesPath+"{digest}", f.file)
}

// Presence returns what is known of a host's agent.
func (f *Fleet) Presence(host string) Presence {
	f.mu.Lock()
	defer f.mu.Unlock()
	decidedAt := f.graceEnds
	if l := f.hosts[host]; l != nil {
		if l.session != nil && l.report != nil {
			return Presence{Liveness: Connected, Report: l.report, Skew: l.skew}
		}
		decidedAt = l.silentAt
	}
	if time.Now().Before(decidedAt) {
		return Presence{Liveness: Undecided, DecidedAt: decidedAt}
	}
	return Presence{Liveness: Silent}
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
