// Package cluster follows each cluster from its claim to its removal. It owns a Cluster's status,
// and stores the steps that package rollout decides.
package cluster

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/rollout"
)

// Reconciler is keyed by the Cluster's key.
type Reconciler struct {
	Store *store.Store

	silence silenceCounter
}

func (r *Reconciler) step(ctx context.Context, key string, queue controller.Queue) error {
	return r.Store.Update(ctx, func(tx *store.Tx) error {
		old := record.Clusters.Get(tx, key)
		if old == nil {
			return nil
		}
		cluster := old.DeepCopy()
		if cluster.DeletionTimestamp != nil {
			return tearDown(tx, cluster, queue)
		}
		var outcome rollout.Outcome
		now := time.Now()
		if allocation := record.AllocationFor(tx, cluster); allocation != nil {
			var err error
			if outcome, err = r.advance(tx, cluster, allocation, now); err != nil {
				return err
			}
		}
		if !outcome.Wake.IsZero() {
			queue.AddAfter(key, outcome.Wake.Sub(now))
		}
		describe(tx, cluster, outcome, now)
		if err := cmp.Or(describeLogins(tx, cluster), tendTrust(tx, old, cluster, queue)); err != nil {
			return err
		}
		if err := announce(tx, old, cluster); err != nil {
			return err
		}
		return record.Clusters.Put(tx, cluster)
	})
}

func announce(tx *store.Tx, old, cluster *api.Cluster) error {
	was := meta.IsStatusConditionTrue(old.Status.Conditions, api.ClusterReady)
	ready := meta.FindStatusCondition(cluster.Status.Conditions, api.ClusterReady)
	if is := ready.Status == metav1.ConditionTrue; is != was {
		return record.AddEvent(tx, "Cluster", cluster, record.Event{Warning: !is && ready.Reason != api.ReasonProgressing, Reason: ready.Reason, Message: ready.Message})
	}
	return nil
}
