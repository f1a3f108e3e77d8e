// Package metrics serves a manager's Prometheus metrics. No label names a host or a caller,
// so the number of series grows only with the clusters, tenants and templates.
package metrics

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/muster/muster/internal/manager/store"
)

// Sources are read at each scrape. None may block.
type Sources struct {
	Snapshot func() *store.Snapshot
	// Commits counts this manager's commits, Conflicts the decisions that it had to make again,
	// and AuditLost the entries that its audit log could not take.
	Commits, Conflicts, AuditLost func() uint64
	// Panics count those that were contained, by where they happened.
	Panics map[string]func() uint64
	// Connected counts the agents that have their stream to this manager.
	Connected func() int
	Leader    func() bool
}

// Metrics is the handler for /metrics.
type Metrics struct {
	http.Handler

	requests *prometheus.CounterVec
	seconds  *prometheus.HistogramVec
}

// New returns metrics with a registry of their own.
func New(sources Sources) *Metrics {
	registry := prometheus.NewRegistry()
	m := &Metrics{
		Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "muster_requests_total", Help: "Requests answered.",
		}, []string{"route", "verb", "code"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "muster_request_duration_seconds", Help: "Time until the answer began.", Buckets: []float64{.001, .005, .025, .1, .5, 2.5, 15},
		}, []string{"route", "verb"}),
	}
	registry.MustRegister(m.requests, m.seconds, site{sources}, fleet{sources.Snapshot}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(roomGauges(sources.Snapshot)...)
	return m
}

// Observe counts a request. route and verb must each come from a fixed set.
func (m *Metrics) Observe(route, verb string, code int, took time.Duration) {
	m.requests.WithLabelValues(route, verb, strconv.Itoa(code)).Inc()
	m.seconds.WithLabelValues(route, verb).Observe(took.Seconds())
}
