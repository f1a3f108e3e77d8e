// Package pool keeps each Pool's status true. It reads Pools, allocations and the hosts' addresses, and owns Pool.status.
// Nothing is ever decided from that status.
package pool

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/ipam"
	"github.com/muster/muster/internal/manager/addressing"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

const (
	// everyPool is the key that stands for all Pools. No Pool has it as its name.
	everyPool = ""
	// gather lets a burst of new clusters or hosts cost one count.
	gather = 500 * time.Millisecond
)

// Reconciler writes the status of Pools.
type Reconciler struct {
	Store *store.Store
}

// Notice queues a Pool that changed, and all of them when a site-wide range or a machine's address comes or goes.
func (r *Reconciler) Notice(_ *store.Snapshot, change store.Change, queue controller.Queue) {
	if _, after, ok := record.Pools.Changed(change); ok && after != nil {
		queue.Add(after.Name)
	}
	if before, after, ok := record.Allocations.Changed(change); ok {
		if before == nil || after == nil || !slices.Equal(before.SiteWide(), after.SiteWide()) {
			queue.AddAfter(everyPool, gather)
		}
	}
	if before, after, ok := record.Hosts.Changed(change); ok {
		if before == nil || after == nil || !slices.Equal(record.AddressesOf(before), record.AddressesOf(after)) ||
			!slices.Equal(record.EquipmentOf(before), record.EquipmentOf(after)) {
			queue.AddAfter(everyPool, gather)
		}
	}
	if record.MovesManagers(change) {
		queue.AddAfter(everyPool, gather)
	}
}

// Reconcile counts on a snapshot first, so that it holds up other writes only when the status has to change.
func (r *Reconciler) Reconcile(ctx context.Context, name string, queue controller.Queue) error {
	view := r.Store.Snapshot()
	if name == everyPool {
		for pool := range record.Pools.All(view) {
			queue.Add(pool.Name)
		}
		return nil
	}
	if corrected(view, name) == nil {
		return nil
	}
	return r.Store.Update(ctx, func(tx *store.Tx) error {
		if pool := corrected(tx, name); pool != nil {
			return record.Pools.Put(tx, pool)
		}
		return nil
	})
}

// corrected returns a copy of a Pool with its status as it should be, or nil if there is nothing to write.
func corrected(view store.View, name string) *api.Pool {
	stored := record.Pools.Get(view, name)
	if stored == nil {
		return nil
	}
	pool := stored.DeepCopy()
	pool.Status.Usage = addressing.Usage(view, ipam.ReadPool(pool))
	meta.SetStatusCondition(&pool.Status.Conditions, exhausted(pool))
	if equality.Semantic.DeepEqual(pool.Status, stored.Status) {
		return nil
	}
	return pool
}

func exhausted(pool *api.Pool) metav1.Condition {
	condition := metav1.Condition{
		Type: api.PoolExhausted, Status: metav1.ConditionFalse, Reason: "Available", ObservedGeneration: pool.Generation,
	}
	var empty []string
	for _, usage := range pool.Status.Usage {
		if usage.Free == "0" {
			empty = append(empty, usage.Family)
		}
	}
	if len(empty) > 0 {
		condition.Status, condition.Reason = metav1.ConditionTrue, "NothingFree"
		condition.Message = fmt.Sprintf("Pool %q has nothing left in %s that is clear of clusters, hosts and exclusions. "+
			"Add a range to spec.ranges, or delete a cluster.", pool.Name, strings.Join(empty, " and "))
	}
	return condition
}
