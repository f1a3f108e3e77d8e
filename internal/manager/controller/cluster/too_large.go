package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Reconcile implements controller.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, key string, queue controller.Queue) error {
	err := r.Store.Decide(ctx, func(tx *store.Tx) error { return r.step(tx, key, queue) })
	if errors.Is(err, store.ErrTooLarge) {
		return r.tooLarge(ctx, key, queue, err)
	}
	return err
}

// tooLarge is for a Cluster that an earlier Muster, or a site on another store, accepted without room for its steps.
func (r *Reconciler) tooLarge(ctx context.Context, key string, queue controller.Queue, cause error) error {
	cluster := record.Clusters.Get(r.Store.Snapshot(), key)
	if cluster == nil || store.Excess(cluster, record.LargestOf(r.Store.Snapshot(), cluster)) == 0 {
		return cause
	}
	why := verdict{reason: api.ReasonBlocked, message: fmt.Sprintf("the Cluster is too large for the site's store to take its next step. "+
		"Remove labels, annotations or settings from it, or run `muster delete cluster %s -n %s`", cluster.Name, cluster.Namespace)}
	change := func(do func(tx *store.Tx, cluster *api.Cluster) error) error {
		return r.Store.Update(ctx, func(tx *store.Tx) error {
			if now := record.Clusters.Get(tx, key); now != nil && now.UID == cluster.UID {
				return do(tx, now.DeepCopy())
			}
			return nil
		})
	}
	// The event is a record of its own, so it fits where the conditions do not. It is renewed before it expires.
	queue.AddAfter(key, 12*time.Hour)
	if err := change(func(tx *store.Tx, cluster *api.Cluster) error {
		return record.AddEvent(tx, "Cluster", cluster, record.Event{Warning: true, Reason: "TooLarge", Message: why.message})
	}); err != nil {
		return err
	}
	err := change(func(tx *store.Tx, cluster *api.Cluster) error {
		if cluster.DeletionTimestamp != nil {
			record.Shed(tx, cluster)
		}
		why.set(cluster, api.ClusterRolledOut)
		return record.Clusters.Put(tx, cluster)
	})
	if errors.Is(err, store.ErrTooLarge) {
		return nil
	}
	return err
}
