package frontdoor

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/muster/muster/internal/network/tcpproxy"
	"github.com/muster/muster/internal/protocol"
)

// health is how a manager stands, from the best to the worst.
type health int

const (
	ready health = iota
	cutOff
	// silent managers answered once, and may only be slow.
	silent
	// absent managers have never answered, refuse connections, or are not this site's.
	absent
)

func (h health) String() string {
	return [...]string{"ready", "cut off from the store", "silent", "absent"}[h]
}

// backend is one address of a manager. The pool's lock covers roster, health and quiet.
type backend struct {
	tcpproxy.Backend
	// wanted ends when the pool forgets the backend.
	wanted context.Context
	stop   context.CancelFunc

	roster protocol.Roster
	health health
	// quiet is the ticks since it was last heard.
	quiet int
}

// pool decides which manager gets a connection, and which loses those that it has.
type pool struct {
	servers []string
	log     *slog.Logger

	mu       sync.Mutex
	backends map[string]*backend
	// members are the managers that any ready one names. While none is ready they stay as they were.
	members []string
}

func newPool(servers []string, log *slog.Logger) *pool {
	return &pool{servers: servers, log: log, backends: map[string]*backend{}}
}

// advance is one tick. It returns the backends that are new.
func (p *pool) advance(ctx context.Context) (added []*backend) {
	p.mu.Lock()
	defer p.mu.Unlock()
	best := absent
	for _, b := range p.backends {
		if b.quiet++; b.quiet > silentTicks && b.health < silent {
			p.set(b, silent)
		}
		// Managers that stall together fall silent a beat apart, so only one that was heard lately counts as the better choice.
		if b.quiet <= silentTicks/2 {
			best = min(best, b.health)
		}
	}
	p.gatherMembers()
	for address, b := range p.backends {
		member := slices.Contains(p.members, address)
		if b.health >= silent && best < silent || b.health == cutOff && best == ready && !member {
			b.Cut()
		}
		if !member && b.Idle() && !slices.Contains(p.servers, address) {
			b.stop()
			delete(p.backends, address)
		}
	}
	for _, address := range slices.Concat(p.servers, p.members) {
		if p.backends[address] == nil {
			b := &backend{Backend: tcpproxy.Backend{Address: address}, health: absent}
			b.wanted, b.stop = context.WithCancel(ctx)
			p.backends[address], added = b, append(added, b)
		}
	}
	return added
}

func (p *pool) gatherMembers() {
	var members []string
	for _, b := range p.backends {
		// A door that starts while the store is away has nothing better than an old roster.
		if b.health == ready || b.health == cutOff && len(p.members) == 0 {
			members = append(members, b.roster.Members...)
		}
	}
	slices.Sort(members)
	if members = slices.Compact(members); len(members) > 0 && !slices.Equal(members, p.members) {
		p.members = members
		p.log.Info("the managers have changed", "members", members)
	}
}

func (p *pool) set(b *backend, now health) {
	if b.health != now {
		b.health = now
		p.log.Info("manager is "+now.String(), "address", b.Address)
	}
}

func (p *pool) heard(b *backend, roster protocol.Roster) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b.roster, b.quiet = roster, 0
	if roster.Ready {
		p.set(b, ready)
	} else {
		p.set(b, cutOff)
	}
}

func (p *pool) lost(b *backend) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.set(b, absent)
}

// choices returns the backends to try for a new connection: the healthiest first, and among equals the members, in any order.
func (p *pool) choices(bool) (choices []*tcpproxy.Backend) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var known []*backend
	for _, b := range p.backends {
		if b.health != absent {
			known = append(known, b)
		}
	}
	stranger := func(b *backend) int {
		if slices.Contains(p.members, b.Address) {
			return 0
		}
		return 1
	}
	rand.Shuffle(len(known), func(i, j int) { known[i], known[j] = known[j], known[i] })
	slices.SortStableFunc(known, func(a, b *backend) int { return cmp.Or(cmp.Compare(a.health, b.health), stranger(a)-stranger(b)) })
	for _, b := range known {
		choices = append(choices, &b.Backend)
	}
	return choices
}
