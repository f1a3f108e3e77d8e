package cluster

import (
	"sync"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/rollout"
)

// silenceShelfLife spares a site whose hosts all fall silent one walk over them for each cluster.
const silenceShelfLife = 250 * time.Millisecond

type silenceCounter struct {
	mu   sync.Mutex
	at   time.Time
	last rollout.Silence
}

func (c *silenceCounter) count(view store.View, now time.Time) rollout.Silence {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.Sub(c.at) < silenceShelfLife {
		return c.last
	}
	c.at, c.last = now, rollout.Silence{}
	for host := range record.Hosts.All(view) {
		if record.IsConnected(host) {
			c.last.Of++
		} else if isMissed(host) {
			c.last.Of, c.last.Silent = c.last.Of+1, c.last.Silent+1
		}
	}
	return c.last
}

// isMissed is false for a silent host that has never joined, has been given up, or is meant to be off.
func isMissed(host *api.Host) bool {
	if host.Status.Phase == api.HostAvailable {
		return !host.Spec.Unschedulable && host.Status.Power != api.PowerOff
	}
	claim := host.Status.Claim
	return host.Status.Phase == api.HostClaimed && !host.Spec.Drain && (claim == nil || !claim.Drain && claim.Departure != api.DepartureCovered)
}
