// Package agents rolls a new binary through the fleet. It owns the record AgentUpgrade, once a request has made it.
package agents

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Reconciler has the one key record.SiteName.
type Reconciler struct {
	Store *store.Store
	// Patience is how long a host may take, beyond its trial, to say how it went; by default ten minutes.
	Patience time.Duration

	// since is when this manager first saw each attempt, so that time without a leader is held against no host.
	since map[attempt]time.Time
}

// mostEnded is how many hosts' attempts one transaction ends. Each has an event, and hundreds may be over at once.
const mostEnded = 16

type attempt struct{ order, host string }

// Declare implements controller.Reconciler.
func (r *Reconciler) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "agents",
		Reads: []controller.Input{
			controller.Wakes(record.SiteName, record.AgentUpgrades.Kind, record.Hosts.Kind, record.Clusters.Kind, record.UnverifiedHosts.Kind).When(matters),
			controller.Consults(record.Identities.Kind),
		},
		Owns: []*store.Kind{record.AgentUpgrades.Kind},
	}
}

func matters(view store.View, change store.Change) bool {
	if !record.AgentUpgrades.Get(view, record.SiteName).IsActive() {
		return false
	}
	if before, after, ok := record.Hosts.Changed(change); ok {
		return before == nil || after == nil || record.IsConnected(before) != record.IsConnected(after) ||
			before.Status.Phase != after.Status.Phase || !reflect.DeepEqual(before.Status.Upgrade, after.Status.Upgrade)
	}
	if before, after, ok := record.Clusters.Changed(change); ok {
		return before != nil && (after == nil || before.Spec.Paused != after.Spec.Paused)
	}
	return true
}

// Reconcile implements controller.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, key string, queue controller.Queue) error {
	// An attempt is forgotten only once its end is stored. A transaction that runs again must find its time still spent.
	if stored := record.AgentUpgrades.Get(r.Store.Snapshot(), key); stored != nil {
		maps.DeleteFunc(r.since, func(t attempt, _ time.Time) bool {
			return t.order != stored.Order || !slices.Contains(stored.Trying, t.host)
		})
	}
	return r.Store.Decide(ctx, func(tx *store.Tx) error {
		stored := record.AgentUpgrades.Get(tx, key)
		if !stored.IsActive() {
			return nil
		}
		upgrade := *stored
		upgrade.Trying = nil
		var later []string
		for i, name := range stored.Trying {
			if i-len(upgrade.Trying) == mostEnded {
				later = stored.Trying[i:]
				break
			}
			if err := r.follow(tx, &upgrade, record.Hosts.Get(tx, name), queue); err != nil {
				return err
			}
		}
		// Storing the upgrade brings it back for the rest. One of them may have failed, so no other host goes before that.
		upgrade.Trying = append(upgrade.Trying, later...)
		if upgrade.Stopped != "" {
			upgrade.Trying = nil
		} else if len(later) == 0 {
			fleet := survey(tx, &upgrade)
			upgrade.Trying = append(upgrade.Trying, fleet.next()...)
			upgrade.Done = fleet.upgraded == fleet.hosts
		}
		return record.AgentUpgrades.Put(tx, &upgrade)
	})
}

// follow sees how a host that has the order is doing, and leaves it the order unless its attempt is over.
func (r *Reconciler) follow(tx *store.Tx, upgrade *record.AgentUpgrade, host *api.Host, queue controller.Queue) error {
	if host == nil {
		return nil
	}
	if isUpgraded(upgrade, host) {
		return record.AddEvent(tx, "Host", host, record.Event{Reason: "AgentUpgraded", Message: "the agent runs the new binary, of version " + host.Status.Facts.AgentVersion})
	}
	limit := upgrade.Trial + cmp.Or(r.Patience, 10*time.Minute)
	var failure string
	switch outcome, left := host.Status.Upgrade, limit-r.spent(attempt{upgrade.Order, host.Name}); {
	case outcome != nil && outcome.Order == upgrade.Order:
		failure = fmt.Sprintf("host %s kept its old agent: %s", host.Name, outcome.Problem)
	case left <= 0:
		failure = fmt.Sprintf("host %s has not said in %s how its upgrade went", host.Name, limit)
	default:
		upgrade.Trying = append(upgrade.Trying, host.Name)
		queue.AddAfter(record.SiteName, left)
		return nil
	}
	upgrade.Stopped = cmp.Or(upgrade.Stopped, failure+". See `journalctl -u muster-agent` on the host")
	return record.AddEvent(tx, "Host", host, record.Event{Warning: true, Reason: "AgentUpgradeFailed", Message: failure})
}

func (r *Reconciler) spent(t attempt) time.Duration {
	if r.since == nil {
		r.since = map[attempt]time.Time{}
	}
	if _, seen := r.since[t]; !seen {
		r.since[t] = time.Now()
	}
	return time.Since(r.since[t])
}
