package balancer

import (
	"context"
	"crypto/x509"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
)

// health is what the last check found.
type health string

const (
	unchecked health = "unchecked"
	// absent backends refuse connections, or show a wrong certificate.
	absent health = "absent"
	// silent backends are on a host that does not answer at all.
	silent health = "silent"
	// slow backends take connections, and leave checks unanswered.
	slow    health = "slow"
	unready health = "not ready"
	ready   health = "ready"
)

// backend is one API server. The pool's lock covers all but its address.
type backend struct {
	address string
	health  health
	// proven is true if its last answer was that it is ready.
	proven bool
	// retired backends have left the configuration. They are watched until their last connection ends.
	retired bool
	links   map[*context.CancelFunc]bool
}

// pool decides which backend gets a connection, and which loses those that it has.
type pool struct {
	log *slog.Logger

	mu       sync.Mutex
	backends []*backend
	prefer   string
	roots    *x509.CertPool
	// changed is closed and replaced whenever a waiting client might now be served.
	changed chan struct{}
}

func newPool(log *slog.Logger) *pool { return &pool{log: log, changed: make(chan struct{})} }

func (p *pool) announce() {
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *pool) configure(addresses []string, prefer string, roots *x509.CertPool) (added []*backend) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.prefer, p.roots = prefer, roots
	for _, address := range addresses {
		if !slices.ContainsFunc(p.backends, func(b *backend) bool { return b.address == address }) {
			b := &backend{address: address, health: unchecked, links: map[*context.CancelFunc]bool{}}
			p.backends, added = append(p.backends, b), append(added, b)
		}
	}
	for _, b := range p.backends {
		b.retired = !slices.Contains(addresses, b.address)
	}
	p.announce()
	return added
}

func (p *pool) trusted() *x509.CertPool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.roots
}

// await returns the backend for a new connection. Once ctx has ended it settles for one that is not ready, or nil.
func (p *pool) await(ctx context.Context) *backend {
	for {
		p.mu.Lock()
		chosen, changed := p.choose(isReady), p.changed
		if chosen == nil {
			chosen = p.choose(func(b *backend) bool { return b.health == slow && b.proven })
		}
		overdue := ctx.Err() != nil
		if chosen == nil && overdue {
			chosen = p.choose(func(b *backend) bool { return b.health == unready || b.health == slow })
		}
		p.mu.Unlock()
		if chosen != nil || overdue {
			return chosen
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func isReady(b *backend) bool { return b.health == ready }

func (p *pool) choose(fits func(*backend) bool) *backend {
	var fitting []*backend
	for _, b := range p.backends {
		if b.retired || !fits(b) {
			continue
		}
		if b.address == p.prefer {
			return b
		}
		fitting = append(fitting, b)
	}
	if len(fitting) == 0 {
		return nil
	}
	return fitting[rand.IntN(len(fitting))]
}

// serving reports whether any backend is ready, and returns a channel that closes when that may have changed.
func (p *pool) serving() (bool, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.choose(isReady) != nil, p.changed
}

func (p *pool) track(b *backend, cut context.CancelFunc) (untrack func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b.links[&cut] = true
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(b.links, &cut)
	}
}

// record notes a backend's health. One that says it is not ready keeps its connections: it may be draining them.
func (p *pool) record(b *backend, found health, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if found != b.health {
		b.health, b.proven = found, found == ready || found == slow && b.proven
		if cause == nil {
			p.log.Info("backend is "+string(found), "address", b.address)
		} else {
			p.log.Warn("backend is "+string(found), "address", b.address, "cause", cause)
		}
		p.announce()
	}
	if found == silent || found == slow && p.choose(isReady) != nil {
		for cut := range b.links {
			(*cut)()
		}
	}
}

// release forgets a backend if it is retired and has no connections.
func (p *pool) release(b *backend) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !b.retired || len(b.links) > 0 {
		return false
	}
	p.backends = slices.DeleteFunc(p.backends, func(other *backend) bool { return other == b })
	return true
}
