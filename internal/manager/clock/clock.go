// Package clock notices when a manager's wall clock is set. Deadlines, expiry and the order of records all go by that clock,
// so a manager decides nothing after a jump until the clock is back, or the rest of the site shows the same time.
package clock

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	// Tolerance is how far two clocks may differ and still agree, and the longest step that is no jump.
	Tolerance = time.Minute
	// memory is how long before a jump a host must have been heard to be a witness.
	memory = 10 * time.Minute
)

// Guard is safe for concurrent use. It keeps each clock as an offset from the monotonic one, which nothing can set.
type Guard struct {
	read func() (wall time.Time, uptime time.Duration)

	mu sync.Mutex
	// believed is where the wall clock put this process's start, when it was last believed.
	believed     time.Time
	lastBelieved time.Duration
	// jump is the last one seen. It is 0 while the clock is believed.
	jump  time.Duration
	hosts map[string]witness
}

type witness struct {
	start time.Time
	heard time.Duration
}

// NewGuard believes the clock as it stands.
func NewGuard() *Guard {
	began := time.Now()
	return newGuard(func() (time.Time, time.Duration) {
		now := time.Now()
		return now.Round(0), now.Sub(began)
	})
}

func newGuard(read func() (time.Time, time.Duration)) *Guard {
	wall, uptime := read()
	return &Guard{read: read, believed: wall.Add(-uptime), hosts: map[string]witness{}}
}

func agree(a, b time.Time) bool { return a.Sub(b).Abs() <= Tolerance }

// IsAhead reports whether a stored time is too far in the future to wait for. A wait that is counted from a nearer one only lasts longer.
func IsAhead(stored, now time.Time) bool { return stored.Sub(now) > time.Hour }

// Check fails from a jump until Settle has succeeded, even if the clock is back: what was worked out meanwhile must not be stored.
func (g *Guard) Check() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if wall, uptime := g.read(); !agree(wall.Add(-uptime), g.believed) {
		g.jump = wall.Add(-uptime).Sub(g.believed)
	} else if g.jump == 0 {
		// Small steps and slewing do not add up to a jump.
		g.believed, g.lastBelieved = wall.Add(-uptime), uptime
		return nil
	}
	direction := "forward"
	if g.jump < 0 {
		direction = "back"
	}
	return fmt.Errorf("this manager's clock has jumped %s by %s, so it decides nothing. Set the clock right or, if it is right now, restart the manager",
		direction, g.jump.Abs().Round(time.Minute))
}

// Heard takes the time that a host's clock shows. Hosts can only end a hold, never cause one, since a tenant may set their clocks.
func (g *Guard) Heard(host string, shows time.Time) {
	if shows.IsZero() {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	_, uptime := g.read()
	g.hosts[host] = witness{start: shows.Round(0).Add(-uptime), heard: uptime}
}

// Settle believes the clock again if it is back, or agrees with one that another manager at work shows. If none shows any, most of
// the hosts must agree. A manager that is alone, and had heard no host for a while, has nothing to go by but its clock.
// Settle reports whether the clock is believed.
func (g *Guard) Settle(shown []time.Time, alone bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	wall, uptime := g.read()
	start := wall.Add(-uptime)
	witnesses, agreeing := 0, 0
	for _, host := range g.hosts {
		if g.lastBelieved-host.heard <= memory {
			if witnesses++; agree(host.start, start) {
				agreeing++
			}
		}
	}
	settled := agree(start, g.believed) || slices.ContainsFunc(shown, func(shows time.Time) bool { return agree(shows, wall) }) ||
		len(shown) == 0 && (2*agreeing > witnesses || witnesses == 0 && alone)
	if settled {
		g.believed, g.lastBelieved, g.jump = start, uptime, 0
	}
	return settled
}
