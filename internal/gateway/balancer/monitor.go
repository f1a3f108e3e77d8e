package balancer

import (
	"context"
	"crypto/x509"
	"log/slog"
	"slices"
)

// Monitor checks API servers as a balancer does, for a caller that forwards to them by other means.
type Monitor struct{ b *balancer }

// NewMonitor returns a Monitor without backends.
func NewMonitor(log *slog.Logger) Monitor {
	return Monitor{&balancer{timing: standardTiming, log: log, pool: newPool(log)}}
}

// Follow replaces the backends. New ones are checked until ctx ends.
func (m Monitor) Follow(ctx context.Context, backends []string, roots *x509.CertPool) {
	for _, added := range m.b.pool.configure(backends, "", roots) {
		go m.b.watch(ctx, added)
	}
}

// Best returns, sorted, the backends that should get new connections, and whether they are ready. While none is,
// they are those that may yet answer. The channel closes when the answer may have changed.
func (m Monitor) Best() (addresses []string, areReady bool, changed <-chan struct{}) {
	p := m.b.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	for rank, fits := range []func(*backend) bool{
		isReady,
		func(b *backend) bool { return b.health == slow && b.proven },
		func(b *backend) bool { return b.health != absent && b.health != silent },
	} {
		for _, b := range p.backends {
			if !b.retired && fits(b) {
				addresses = append(addresses, b.address)
			}
		}
		if len(addresses) > 0 {
			slices.Sort(addresses)
			return addresses, rank < 2, p.changed
		}
	}
	return nil, false, p.changed
}
