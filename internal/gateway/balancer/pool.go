package balancer

import (
	"crypto/x509"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/muster/muster/internal/network/tcpproxy"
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

// backend is one API server. The pool's lock covers health, proven and retired.
type backend struct {
	tcpproxy.Backend
	health health
	// proven is true if its last answer was that it is ready.
	proven bool
	// retired backends have left the configuration. They are watched until their last connection ends.
	retired bool
}

// pool decides which backend gets a connection, and which loses those that it has.
type pool struct {
	log *slog.Logger

	mu       sync.Mutex
	backends []*backend
	prefer   string
	roots    *x509.CertPool
	// changed is closed and replaced whenever the backends or their health change.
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
		if !slices.ContainsFunc(p.backends, func(b *backend) bool { return b.Address == address }) {
			b := &backend{health: unchecked}
			b.Address, b.Refused = address, func(cause error) { p.record(b, absent, cause) }
			p.backends, added = append(p.backends, b), append(added, b)
		}
	}
	for _, b := range p.backends {
		b.retired = !slices.Contains(addresses, b.Address)
	}
	p.announce()
	return added
}

func (p *pool) trusted() *x509.CertPool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.roots
}

// choices returns the ready backends, then those that were ready until they became slow, and as a last resort any that answer.
func (p *pool) choices(last bool) (choices []*tcpproxy.Backend) {
	p.mu.Lock()
	defer p.mu.Unlock()
	lastResort := func(b *backend) bool { return last && (b.health == unready || b.health == slow && !b.proven) }
	for _, b := range slices.Concat(p.those(isReady), p.those(wasReady), p.those(lastResort)) {
		choices = append(choices, &b.Backend)
	}
	return choices
}

func isReady(b *backend) bool  { return b.health == ready }
func wasReady(b *backend) bool { return b.health == slow && b.proven }

// those returns the configured backends that fit: the preferred one first, and the rest in random order.
func (p *pool) those(fits func(*backend) bool) []*backend {
	fitting := slices.DeleteFunc(slices.Clone(p.backends), func(b *backend) bool { return b.retired || !fits(b) })
	rand.Shuffle(len(fitting), func(i, j int) { fitting[i], fitting[j] = fitting[j], fitting[i] })
	if i := slices.IndexFunc(fitting, func(b *backend) bool { return b.Address == p.prefer }); i > 0 {
		fitting[0], fitting[i] = fitting[i], fitting[0]
	}
	return fitting
}

// serving reports whether any backend is ready, and returns a channel that closes when that may have changed.
func (p *pool) serving() (bool, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.those(isReady)) > 0, p.changed
}

// record notes a backend's health. One that says it is not ready keeps its connections: it may be finishing their requests.
func (p *pool) record(b *backend, found health, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if found != b.health {
		b.health, b.proven = found, found == ready || found == slow && b.proven
		if cause == nil {
			p.log.Info("backend is "+string(found), "address", b.Address)
		} else {
			p.log.Warn("backend is "+string(found), "address", b.Address, "cause", cause)
		}
		p.announce()
	}
	if found == silent || found == slow && len(p.those(isReady)) > 0 {
		b.Cut()
	}
}

// release forgets a backend if it is retired and has no connections.
func (p *pool) release(b *backend) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !b.retired || !b.Idle() {
		return false
	}
	p.backends = slices.DeleteFunc(p.backends, func(other *backend) bool { return other == b })
	return true
}
