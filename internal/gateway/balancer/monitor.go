package balancer

import (
	"context"
	"crypto/x509"
	"log/slog"
	"net/netip"
	"slices"
)

// Monitor checks API servers as a balancer does, for a caller that forwards to them by other means.
type Monitor struct{ b *balancer }

// NewMonitor returns a Monitor without backends.
func NewMonitor(log *slog.Logger) Monitor {
	return Monitor{&balancer{timing: standardTiming, log: log, pool: newPool(log)}}
}

// Follow replaces the backends. New ones are checked until ctx ends.
func (m Monitor) Follow(ctx context.Context, backends []netip.AddrPort, roots *x509.CertPool) {
	var addresses []string
	for _, backend := range backends {
		addresses = append(addresses, backend.String())
	}
	for _, added := range m.b.pool.configure(addresses, "", roots) {
		go m.b.watch(ctx, added)
	}
}

// Verdict is what the checks have found. Its lists are sorted.
type Verdict struct {
	// Best should get new connections. Unless Ready, they are only those that may yet answer.
	Best  []netip.AddrPort
	Ready bool
	// Silent are on hosts that do not answer at all.
	Silent []netip.AddrPort
}

// Changed returns a channel that closes when the Verdict may have changed.
func (m Monitor) Changed() <-chan struct{} {
	_, changed := m.b.pool.serving()
	return changed
}

// Verdict returns what the checks have found so far.
func (m Monitor) Verdict() Verdict {
	p := m.b.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	those := func(fits func(*backend) bool) (addresses []netip.AddrPort) {
		for _, b := range p.those(fits) {
			addresses = append(addresses, netip.MustParseAddrPort(b.Address))
		}
		slices.SortFunc(addresses, netip.AddrPort.Compare)
		return addresses
	}
	v := Verdict{Best: those(isReady), Silent: those(func(b *backend) bool { return b.health == silent })}
	if v.Best == nil {
		v.Best = those(wasReady)
	}
	if v.Ready = v.Best != nil; !v.Ready {
		v.Best = those(func(b *backend) bool { return b.health != absent && b.health != silent })
	}
	return v
}
