package cluster

import (
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/rollout"
)

// silenceCounter follows the store's changes to Hosts. It reads outside any transaction, which would otherwise depend on every host.
type silenceCounter struct {
	mu       sync.Mutex
	revision uint64
	total    rollout.Silence
}

func (c *silenceCounter) count(records *store.Store) rollout.Silence {
	c.mu.Lock()
	defer c.mu.Unlock()
	view := records.Snapshot()
	if changes, err := view.Since(c.revision); err == nil && c.revision != 0 {
		for _, change := range changes {
			before, after, _ := record.Hosts.Changed(change)
			c.add(before, -1)
			c.add(after, 1)
		}
	} else {
		c.total = rollout.Silence{}
		for host := range record.Hosts.All(view) {
			c.add(host, 1)
		}
	}
	c.revision = view.Revision()
	return c.total
}

func (c *silenceCounter) add(host *api.Host, n int) {
	if record.IsConnected(host) {
		c.total.Of += n
	} else if host != nil && isMissed(host) {
		c.total.Of, c.total.Silent = c.total.Of+n, c.total.Silent+n
	}
}

// isMissed is false for a silent host that has never joined, has been given up, is meant to be off, or is being installed.
func isMissed(host *api.Host) bool {
	if meta.IsStatusConditionFalse(host.Status.Conditions, api.HostInstalled) {
		return false
	}
	if host.Status.Phase == api.HostAvailable {
		return !host.Spec.Unschedulable && host.Status.Power != api.PowerOff
	}
	claim := host.Status.Claim
	return host.Status.Phase == api.HostClaimed && !host.Spec.Drain && (claim == nil || !claim.Drain && claim.Departure != api.DepartureCovered)
}
