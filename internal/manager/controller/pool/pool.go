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

// Declare implements controller.Reconciler.
func (r *Reconciler) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "pools", Held: controller.Never,
		Reads: []controller.Input{
			controller.SameKey(record.Pools.Kind),
			controller.Gathers(everyPool, gather, record.Allocations.Kind, record.Hosts.Kind, record.Members.Kind).When(movesAddresses),
		},
		Owns: []*store.Kind{record.Pools.Kind},
	}
}

// movesAddresses reports whether a site-wide range or a machine's address has come or gone.
func movesAddresses(_ store.View, change store.Change) bool {
	if before, after, ok := record.Allocations.Changed(change); ok {
		return before == nil || after == nil || !slices.Equal(before.SiteWide(), after.SiteWide())
	}
	if before, after, ok := record.Hosts.Changed(change); ok {
		return before == nil || after == nil || !slices.Equal(record.AddressesOf(before), record.AddressesOf(after)) ||
			!slices.Equal(record.EquipmentOf(before), record.EquipmentOf(after))
	}
	return record.MovesManagers(change)
}

// Reconcile implements controller.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, name string, queue controller.Queue) error {
	if name == everyPool {
		for pool := range record.Pools.All(r.Store.Snapshot()) {
			queue.Add(pool.Name)
		}
		return nil
	}
	return r.Store.Decide(ctx, func(tx *store.Tx) error {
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
