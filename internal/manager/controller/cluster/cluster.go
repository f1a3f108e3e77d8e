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
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/rollout"
)

// Reconciler is keyed by the Cluster's key.
type Reconciler struct {
	Store *store.Store

	silence silenceCounter
}

// Notice implements controller.Reconciler.
func (r *Reconciler) Notice(view *store.Snapshot, change store.Change, queue controller.Queue) {
	noticeTrust(view, change, queue)
	noticeLogins(view, change, queue)
	noticeSnapshotRoom(view, change, queue)
	switch object := change.Object().(type) {
	case *api.Cluster:
		if before, _, _ := record.Clusters.Changed(change); before == nil || before.UID != object.UID ||
			before.Generation != object.Generation || object.DeletionTimestamp != nil || hasShrunk(change) {
			queue.Add(change.Key)
		}
	case *record.Allocation:
		queue.Add(object.Cluster)
	case *record.Refusal:
		queue.Add(object.Cluster)
	case *record.Settings, *api.SiteConfig:
		for cluster := range record.Clusters.All(view) {
			queue.Add(store.KeyOf(cluster))
		}
	case *record.Observation, *record.Publication:
		if allocation := record.Allocations.Get(view, change.Key); allocation != nil {
			queue.Add(allocation.Cluster)
		}
	case *api.Snapshot:
		queue.Add(store.Key(object.Namespace, object.Status.Cluster))
	case *api.Host:
		if object.Status.Claim != nil {
			queue.Add(object.Status.Claim.Cluster)
		}
	}
	for _, key := range record.Released(view, change) {
		queue.Add(key)
	}
	if change.Kind == record.Secrets.Kind {
		for _, cluster := range plan.UsersOfSecret(view, change.Object()) {
			queue.Add(store.KeyOf(cluster))
		}
	}
}

func (r *Reconciler) step(ctx context.Context, key string, queue controller.Queue) error {
	return r.Store.Update(ctx, func(tx *store.Tx) error {
		old := record.Clusters.Get(tx, key)
		if old == nil {
			return nil
		}
		cluster := old.DeepCopy()
		if record.Held(tx, cluster) {
			return cmp.Or(tendTrust(tx, old, cluster, queue), describeHeld(tx, cluster))
		}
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
