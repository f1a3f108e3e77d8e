// Package cluster follows each cluster from its claim to its removal. It owns a Cluster's status,
// names the steward, and sends members that are leaving on to their wipe.
package cluster

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// Reconciler is keyed by the Cluster's key.
type Reconciler struct {
	Store *store.Store
}

// Notice implements controller.Reconciler.
func (r *Reconciler) Notice(view *store.Snapshot, change store.Change, queue controller.Queue) {
	noticeTrust(view, change, queue)
	switch object := change.Object().(type) {
	case *api.Cluster:
		if before, _, _ := record.Clusters.Changed(change); before == nil || before.UID != object.UID ||
			before.Generation != object.Generation || object.DeletionTimestamp != nil {
			queue.Add(change.Key)
		}
	case *record.Allocation:
		queue.Add(object.Cluster)
	case *record.Refusal:
		queue.Add(object.Cluster)
	case *record.Settings:
		for cluster := range record.Clusters.All(view) {
			queue.Add(store.KeyOf(cluster))
		}
	case *record.Observation, *record.Publication:
		if allocation := record.Allocations.Get(view, change.Key); allocation != nil {
			queue.Add(allocation.Cluster)
		}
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

// Reconcile implements controller.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, key string, queue controller.Queue) error {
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
			return tearDown(tx, cluster)
		}
		if allocation := record.AllocationFor(tx, cluster); allocation != nil {
			if err := advance(tx, allocation); err != nil {
				return err
			}
		}
		describe(tx, cluster)
		if err := tendTrust(tx, old, cluster, queue); err != nil {
			return err
		}
		if err := announce(tx, old, cluster); err != nil {
			return err
		}
		return record.Clusters.Put(tx, cluster)
	})
}

// advance takes the steps that the members' progress allows.
func advance(tx *store.Tx, allocation *record.Allocation) error {
	next := allocation.Edit()
	replaceSilentSteward(tx, next)
	relieve(tx, allocation, next)
	wipeDrained(tx, allocation, next)
	return record.Allocations.Put(tx, next)
}

func replaceSilentSteward(view store.View, next *record.Allocation) {
	for _, member := range next.Members {
		if member.IsControlPlane() && !record.IsConnected(record.Hosts.Get(view, next.Steward)) && record.IsConnected(record.Hosts.Get(view, member.Host)) {
			next.Steward = member.Host
		}
	}
}

// wipeDrained orders the wipe of each node that the steward has removed.
func wipeDrained(view store.View, allocation, next *record.Allocation) {
	isDraining := func(m record.Member) bool { return m.Stage == record.Draining && m.IsNode() }
	if !slices.ContainsFunc(allocation.Members, isDraining) {
		return
	}
	// Only a report on the plan that asks for the removal proves it: under an older plan the Node may be yet to come.
	report, current := lastReport(view, allocation, plan.ForCluster(view, allocation))
	if !current || !report.Serving {
		return
	}
	for i, member := range next.Members {
		if isDraining(member) && !slices.ContainsFunc(report.Nodes, func(n protocol.NodeReport) bool { return n.Name == member.Host }) {
			next.Members[i].Stage = record.Wiping
		}
	}
}

// lastReport returns what a steward said last, and whether that was about the present plan.
func lastReport(view store.View, allocation *record.Allocation, plans *plan.Cluster) (report protocol.ClusterReport, current bool) {
	observation, steward := record.Observations.Get(view, allocation.Name), allocation.Member(allocation.Steward)
	if observation == nil || steward == nil {
		return report, false
	}
	node := plans.Plan(*steward).Node
	return observation.Report, node != nil && observation.Steward == steward.Host && observation.Report.Plan == node.Digest
}

func announce(tx *store.Tx, old, cluster *api.Cluster) error {
	was := meta.IsStatusConditionTrue(old.Status.Conditions, api.ClusterReady)
	ready := meta.FindStatusCondition(cluster.Status.Conditions, api.ClusterReady)
	if is := ready.Status == metav1.ConditionTrue; is != was {
		return record.AddEvent(tx, "Cluster", cluster, record.Event{Warning: !is && ready.Reason != api.ReasonProgressing, Reason: ready.Reason, Message: ready.Message})
	}
	return nil
}
