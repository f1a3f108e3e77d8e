package manager

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/muster/muster/internal/manager/auth/auditlog"
	"github.com/muster/muster/internal/manager/fleet"
	"github.com/muster/muster/internal/manager/metrics"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
)

const readyTimeout = 3 * time.Second

// probeRoutes answer anyone, so they give no detail.
func (p *parts) probeRoutes(mux route.Mux) {
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
		defer cancel()
		switch view, err := p.records.Sync(ctx); {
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
	})
}

func (p *parts) metrics(audit *auditlog.Log) *metrics.Metrics {
	return metrics.New(metrics.Sources{
		Snapshot: p.records.Snapshot, Commits: p.records.Commits, AuditLost: audit.Lost,
		Connected: func(host string) bool { return p.fleet.Presence(host).Liveness == fleet.Connected },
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
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", measured)
	p.probeRoutes(mux)
	server := &http.Server{Handler: mux, ReadTimeout: time.Minute, WriteTimeout: time.Minute, MaxHeaderBytes: 64 << 10}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }()
	return nil
}
