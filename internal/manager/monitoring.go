package manager

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/muster/muster/internal/manager/auth/auditlog"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/metrics"
	"github.com/muster/muster/internal/manager/record"
)

const readyTimeout = 3 * time.Second

func serveHealth(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

func (p *parts) serveReadiness(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
	defer cancel()
	switch view, err := p.records.Sync(ctx); {
	case p.clock.Check() != nil:
		http.Error(w, "the clock has jumped; see the manager's log", http.StatusServiceUnavailable)
	case err != nil:
		http.Error(w, "the store does not answer; see the manager's log", http.StatusServiceUnavailable)
	case view.Room().Exhausted:
		http.Error(w, "the store has reached its quota, and takes no writes; see the manager's log", http.StatusServiceUnavailable)
	case view.Room().IsShort():
		// A manager that was not ready would be out of reach of the deletions that end this.
		fmt.Fprintln(w, "degraded: the store is close to its quota, and refuses what adds to it")
	default:
		fmt.Fprintln(w, "ok")
	}
}

func (p *parts) metrics(audit *auditlog.Log) *metrics.Metrics {
	return metrics.New(metrics.Sources{
		Snapshot: p.records.Snapshot, Commits: p.records.Commits, Conflicts: p.records.Conflicts, AuditLost: audit.Lost,
		Connected: p.fleet.CountConnected,
		Panics:    map[string]func() uint64{"transaction": p.records.Panics, "controller": controller.Panics, "fleet": p.fleet.Panics},
		Leader: func() bool {
			self := record.Members.Get(p.records.Snapshot(), p.Name)
			return self != nil && self.Status.Leader
		},
	})
}

// serveMetrics spares a scraper an administrator's credentials.
func (p *parts) serveMetrics(ctx context.Context, measured http.Handler) error {
	if p.Access.MetricsListen == "" {
		return nil
	}
	listener, err := net.Listen("tcp", p.Access.MetricsListen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --metrics-listen", err)
	}
	server := &http.Server{Handler: p.monitoringRoutes(measured), ReadTimeout: time.Minute, WriteTimeout: time.Minute, MaxHeaderBytes: 64 << 10}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }()
	return nil
}
