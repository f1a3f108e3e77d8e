// Package addresses gives LoadBalancer Services the addresses that their cluster's steward asks for, and frees those that no host can still be announcing.
// It owns an allocation's Addresses.
package addresses

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/addressing"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// gather lets a burst of changes cost one run.
const gather = 100 * time.Millisecond

// Reconciler is keyed by the Cluster's key.
type Reconciler struct {
	Store *store.Store

	// waiting has the clusters, by their allocations' names, that have a refusal. Only the inputs touch it.
	waiting map[string]string
}

// Declare implements controller.Reconciler.
func (r *Reconciler) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "addresses", Workers: 4, Held: controller.WithItsCluster,
		Reads: []controller.Input{
			controller.On(record.Observations, func(c controller.Change[*record.Observation]) {
				if allocation := record.Allocations.Get(c.View, c.Key); allocation != nil && (c.Created || !reflect.DeepEqual(wishesIn(c.Before), wishesIn(c.After))) &&
					(len(allocation.Addresses.Held)+len(allocation.Addresses.Refused) > 0 || wishesIn(c.After) != nil && len(wishesIn(c.After).Services) > 0) {
					c.Add(allocation.Cluster)
				}
			}),
			controller.On(record.Allocations, r.noticeAllocation),
			controller.On(record.Hosts, r.noticeHost),
			{Kinds: []*store.Kind{record.Pools.Kind, record.Tenants.Kind, record.SiteConfigs.Kind, record.UnverifiedHosts.Kind}, Notice: func(_ *store.Snapshot, _ store.Change, queue controller.Queue) {
				r.wakeWaiting(queue)
			}},
			controller.Consults(
				record.Clusters.Kind, record.Authorities.Kind, record.ClusterOrders.Kind, record.Releases.Kind, record.StoredOptions.Kind, record.TemplateSecrets.Kind, record.SiteSettings.Kind, record.AgentUpgrades.Kind,
				record.Publications.Kind, record.Apps.Kind, record.Secrets.Kind, record.BMCSecrets.Kind, record.Revivals.Kind, record.Kubeconfigs.Kind, record.Sites.Kind, record.Identities.Kind,
			),
		},
		Owns: []*store.Kind{record.Allocations.Kind, record.ClusterOrders.Kind, record.Cursors.Kind},
	}
}

func wishesIn(observation *record.Observation) *protocol.Wishes {
	if observation == nil {
		return nil
	}
	return observation.Report.Wishes
}

func (r *Reconciler) noticeAllocation(c controller.Change[*record.Allocation]) {
	if r.waiting == nil {
		r.waiting = map[string]string{}
	}
	if delete(r.waiting, c.Key); !c.Deleted && len(c.After.Addresses.Refused) > 0 {
		r.waiting[c.Key] = c.After.Cluster
	}
	// A run that frees addresses answers no wish, so another follows it.
	if !c.Deleted && (len(c.After.Addresses.Refused) > 0 || c.After.Addresses.HasReleased() || !c.Created && c.Before.Addresses.HasReleased()) {
		c.AddAfter(c.After.Cluster, gather)
	}
	if c.Deleted || !c.Created && !slices.Equal(c.Before.Addresses.Held, c.After.Addresses.Held) {
		r.wakeWaiting(c)
	}
}

// noticeHost covers a host's word of its plan, and the labels that give it peers.
func (r *Reconciler) noticeHost(c controller.Change[*api.Host]) {
	if c.Object.Status.Claim == nil {
		return
	}
	if holder, _ := record.HolderOf(c.View, c.Key); holder != nil && (holder.Addresses.HasReleased() || len(holder.Addresses.Refused) > 0) {
		c.AddAfter(holder.Cluster, gather)
	}
}

func (r *Reconciler) wakeWaiting(queue controller.Queue) {
	for _, key := range r.waiting {
		queue.AddAfter(key, gather)
	}
}

// Reconcile implements controller.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, key string, _ controller.Queue) error {
	return r.Store.Decide(ctx, func(tx *store.Tx) (err error) {
		cluster := record.Clusters.Get(tx, key)
		if cluster == nil || cluster.DeletionTimestamp != nil || tx.Format() < record.TrafficFormat {
			return nil
		}
		allocation := record.AllocationFor(tx, cluster)
		if allocation == nil {
			return nil
		}
		was, next := allocation.Addresses, allocation.Edit()
		if was.HasReleased() && len(plan.ForCluster(tx, allocation).Unconfirmed()) == 0 {
			next.Addresses.Held = was.Live()
		}
		if wishes := wishesIn(record.Observations.Get(tx, allocation.Name)); wishes != nil && len(next.Addresses.Held) == len(was.Held) {
			if next.Addresses, err = addressing.ForServices(tx, cluster, allocation, wishes.Services); err != nil {
				return err
			}
		}
		if !slices.Equal(was.Live(), next.Addresses.Live()) {
			// The clock only keeps the serial ahead of any that was given out before the store was last restored.
			next.Addresses.Serial = max(was.Serial+1, time.Now().UnixMilli())
		}
		if slices.Equal(was.Held, next.Addresses.Held) && slices.Equal(was.Refused, next.Addresses.Refused) {
			return nil
		}
		return record.GrantAddresses(tx, allocation, next.Addresses)
	})
}
