// Package cluster follows each cluster from its claim to its removal. It owns a Cluster's status,
// and stores the steps that package rollout decides.
package cluster

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Reconciler is keyed by the Cluster's key.
type Reconciler struct {
	Store *store.Store

	silence silenceCounter
}

// claimPatience is how long a new cluster's status stays empty. Most have their hosts or a refusal sooner, which saves a write.
const claimPatience = 2 * time.Second

func (r *Reconciler) step(tx *store.Tx, key string, queue controller.Queue) error {
	old := record.Clusters.Get(tx, key)
	if old == nil {
		return nil
	}
	if old.DeletionTimestamp != nil {
		return tearDown(tx, old.DeepCopy(), queue)
	}
	cluster, now := new(*old), time.Now()
	cluster.Status = *old.Status.DeepCopy()
	if allocation := record.AllocationFor(tx, cluster); allocation != nil {
		s := newSurvey(tx, cluster, allocation)
		outcome, err := r.advance(tx, s, now)
		if err != nil {
			return err
		}
		if !outcome.Wake.IsZero() {
			queue.AddAfter(key, outcome.Wake.Sub(now))
		}
		if len(tx.Changes()) > 0 {
			s = newSurvey(tx, cluster, record.AllocationFor(tx, cluster))
		}
		s.describe(outcome, now)
	} else if age := now.Sub(old.CreationTimestamp.Time); age.Abs() < claimPatience && len(old.Status.Conditions) == 0 && record.Refusals.Get(tx, string(old.UID)) == nil {
		queue.AddAfter(key, claimPatience-age)
		return nil
	} else {
		waiting := unplaced(tx, cluster)
		waiting.set(cluster, api.ClusterReady)
		waiting.set(cluster, api.ClusterRolledOut)
	}
	conclude(tx, cluster, queue)
	if err := cmp.Or(describeLogins(tx, cluster), tendTrust(tx, old, cluster, queue)); err != nil || equality.Semantic.DeepEqual(&old.Status, &cluster.Status) {
		return err
	}
	return cmp.Or(announce(tx, old, cluster), record.Clusters.Put(tx, cluster))
}

func announce(tx *store.Tx, old, cluster *api.Cluster) error {
	was := meta.IsStatusConditionTrue(old.Status.Conditions, api.ClusterReady)
	ready := meta.FindStatusCondition(cluster.Status.Conditions, api.ClusterReady)
	if is := ready.Status == metav1.ConditionTrue; is != was {
		return record.AddEvent(tx, "Cluster", cluster, record.Event{Warning: !is && ready.Reason != api.ReasonProgressing, Reason: ready.Reason, Message: ready.Message})
	}
	return nil
}
