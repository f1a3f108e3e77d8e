package cluster

import (
	"cmp"
	"context"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/rollout"
)

// describeHeld is all that is done for a cluster that a restore holds.
func (r *Reconciler) describeHeld(ctx context.Context, key string, queue controller.Queue) error {
	return r.Store.Decide(ctx, func(tx *store.Tx) error {
		old := record.Clusters.Get(tx, key)
		if old == nil {
			return nil
		}
		cluster := old.DeepCopy()
		return cmp.Or(describeTrust(tx, old, cluster, queue), putHeld(tx, cluster, queue))
	})
}

func putHeld(tx *store.Tx, cluster *api.Cluster, queue controller.Queue) error {
	held := verdict{reason: api.ReasonFrozen, message: "the site was restored from a backup, and this cluster's hosts differ from it or have not reported. " +
		"It runs on unchanged until an administrator has settled that with `muster restore review`"}
	if record.Frozen(tx) {
		held.message = "the site was restored from a backup, and changes nothing until an administrator has run `muster restore review` and `muster restore resume`"
	}
	if allocation := record.AllocationFor(tx, cluster); allocation == nil || cluster.DeletionTimestamp != nil {
		held.set(cluster, api.ClusterReady)
	} else {
		newSurvey(tx, cluster, allocation).describe(rollout.Outcome{}, time.Now())
	}
	held.set(cluster, api.ClusterRolledOut)
	conclude(tx, cluster, queue)
	return record.Clusters.Put(tx, cluster)
}
