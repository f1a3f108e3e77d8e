package claim

import (
	"context"
	"errors"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// noteTenants leaves in clusters and allocations what must outlive their Tenant.
func (r *Reconciler) noteTenants(ctx context.Context) error {
	for ; len(r.unnoted) > 0; r.unnoted = r.unnoted[1:] {
		view, key := r.Store.Snapshot(), r.unnoted[0]
		if strings.Contains(key, "/") {
			// A cluster that is too large for the note is too large for a claim, and must hold up no other.
			if err := r.noteInCluster(ctx, view, key); err != nil && !errors.Is(err, store.ErrTooLarge) {
				return err
			}
			continue
		}
		for cluster := range record.Clusters.Prefix(view, key+"/") {
			r.unnoted = append(r.unnoted, store.KeyOf(cluster))
		}
		for _, allocation := range record.AllocationsIn(view, key) {
			if err := r.noteInAllocation(ctx, view, allocation); err != nil && !errors.Is(err, store.ErrTooLarge) {
				return err
			}
		}
	}
	return nil
}

func lacksNote(view store.View, cluster *api.Cluster) bool {
	return cluster != nil && !cluster.Status.NeedsTenant && view.Format() >= 2 && record.Tenants.Get(view, cluster.Namespace) != nil
}

func (r *Reconciler) noteInCluster(ctx context.Context, view store.View, key string) error {
	if !lacksNote(view, record.Clusters.Get(view, key)) {
		return nil
	}
	return r.Store.Update(ctx, func(tx *store.Tx) error {
		cluster := record.Clusters.Get(tx, key)
		if !lacksNote(tx, cluster) {
			return nil
		}
		cluster = cluster.DeepCopy()
		cluster.Status.NeedsTenant = true
		return record.Clusters.Put(tx, cluster)
	})
}

func (r *Reconciler) noteInAllocation(ctx context.Context, view store.View, seen *record.Allocation) error {
	if !record.LacksTenantNote(view, seen) {
		return nil
	}
	return r.Store.Update(ctx, func(tx *store.Tx) error {
		if allocation := record.Allocations.Get(tx, seen.Name); allocation != nil {
			return record.NoteTenant(tx, allocation)
		}
		return nil
	})
}
