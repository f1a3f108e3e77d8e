package tenancy

import (
	"context"
	"slices"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/logins"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// mostDeleted keeps a transaction within what every store takes.
const mostDeleted = 32

// Offboarder carries out Offboardings. It is keyed by namespace.
type Offboarder struct {
	Store *store.Store
	// Groups are this manager's OIDC groups, by the namespace that they own or view.
	Groups map[string][]string
}

// Declare implements controller.Reconciler.
func (o *Offboarder) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "offboarding", Workers: 2,
		Reads: []controller.Input{
			controller.Keys(offboarded, record.Offboardings.Kind, record.Clusters.Kind, record.Allocations.Kind, record.Kubeconfigs.Kind, record.SiteConfigs.Kind, record.Snapshots.Kind),
			// These say which hosts hold data, for which an offboarding stops.
			controller.Keys(offboarded, record.Hosts.Kind, record.Observations.Kind),
			controller.Consults(record.Authorities.Kind, record.TenantMigrations.Kind),
		},
		Owns: []*store.Kind{record.Offboardings.Kind, record.Tenants.Kind, record.Tokens.Kind, record.RetiredGroups.Kind, record.Namespaces.Kind, record.SiteConfigs.Kind, record.Clusters.Kind, record.Allocations.Kind, record.ClusterOrders.Kind, record.Snapshots.Kind, record.SnapshotKeys.Kind, record.Apps.Kind, record.Secrets.Kind, record.BMCSecrets.Kind},
	}
}

func offboarded(view store.View, _ store.Change) (namespaces []string) {
	for order := range record.Offboardings.All(view) {
		namespaces = append(namespaces, order.Name)
	}
	return namespaces
}

// Reconcile implements controller.Reconciler. It takes one bounded step, and comes back if that changed anything.
func (o *Offboarder) Reconcile(ctx context.Context, namespace string, queue controller.Queue) error {
	var changed atomic.Bool
	err := o.Store.Decide(ctx, func(tx *store.Tx) error {
		err := o.step(tx, estate{tx, namespace})
		changed.Store(len(tx.Changes()) > 0)
		return err
	})
	if err == nil && changed.Load() {
		queue.Add(namespace)
	}
	return err
}

func (o *Offboarder) step(tx *store.Tx, e estate) error {
	order := record.OffboardingOf(tx, e.namespace)
	if order == nil {
		// An order that a restore has voided is kept for the review, since this controller is held until the site resumes.
		record.Offboardings.Delete(tx, e.namespace)
		return nil
	}
	// Taking a cluster back after a restore brings its Tenant too.
	record.Tenants.Delete(tx, e.namespace)
	if err := o.retireGroups(tx, e); err != nil || sweep(tx, record.Tokens, e.tokens()) {
		return err
	}
	if missing, _ := e.missing(*order); len(missing) > 0 || e.obstacle() != "" {
		return nil
	}
	allocations, clusters := record.AllocationsIn(tx, e.namespace), in(e, record.Clusters)
	if i := slices.IndexFunc(allocations, e.keepsVolumes); i >= 0 && order.EraseVolumes {
		return record.GiveUpAllVolumes(tx, allocations[i])
	}
	if i := slices.IndexFunc(clusters, isSpared); i >= 0 {
		return condemn(tx, clusters[i])
	}
	// A Cluster that is still there may yet write an event or finish a snapshot.
	if len(clusters) > 0 || sweepRecords(tx, e) || len(allocations) > 0 || hasOrphanedKubeconfigs(tx) {
		return nil
	}
	record.Namespaces.Delete(tx, e.namespace)
	record.Offboardings.Delete(tx, e.namespace)
	return logins.Forget(tx, e.namespace)
}

func (o *Offboarder) retireGroups(tx *store.Tx, e estate) error {
	groups := e.unretired(o.Groups[e.namespace])
	if len(groups) == 0 {
		return nil
	}
	if earlier := record.RetiredGroups.Get(tx, e.namespace); earlier != nil {
		groups = append(groups, earlier.Groups...)
	}
	return record.RetiredGroups.Put(tx, &record.Groups{ObjectMeta: metav1.ObjectMeta{Name: e.namespace}, Groups: groups})
}

// keepsVolumes is false until the cluster is deleted: before that, a round of placement would let the order lapse.
func (e estate) keepsVolumes(allocation *record.Allocation) bool {
	if cluster := record.ClusterOf(e.view, allocation); cluster != nil && cluster.DeletionTimestamp == nil {
		return false
	}
	return slices.ContainsFunc(allocation.Claims, func(c record.Claim) bool { return !c.EraseVolumes })
}

// isSpared is also true for a deleted cluster that would leave a last snapshot, or wait for a finalizer that its tenant can no longer remove.
func isSpared(cluster *api.Cluster) bool {
	return cluster.DeletionTimestamp == nil || !cluster.InEffect().Backup.SkipLast ||
		slices.ContainsFunc(cluster.Finalizers, func(f string) bool { return f != api.FinalizerWipe })
}

// condemn deletes a cluster as the API would. Its own controller does the rest.
func condemn(tx *store.Tx, cluster *api.Cluster) error {
	next := cluster.DeepCopy()
	if next.DeletionTimestamp == nil {
		next.DeletionTimestamp, next.DeletionGracePeriodSeconds = new(metav1.Now()), new(int64(0))
	}
	next.Spec.Backup.SkipLast, next.Finalizers = true, []string{api.FinalizerWipe}
	if next.Status.EffectiveSpec != nil {
		next.Status.EffectiveSpec.Backup.SkipLast = true
	}
	// Dropping these makes room for the rest in a record that is as large as the store allows.
	next.Annotations, next.ManagedFields = nil, nil
	next.Generation++
	return record.Clusters.Put(tx, next)
}

// sweepRecords deletes some of what outlives the clusters, and reports whether there was any.
func sweepRecords(tx *store.Tx, e estate) bool {
	if snapshots := in(e, record.Snapshots); len(snapshots) > 0 {
		for _, snapshot := range snapshots[:min(len(snapshots), mostDeleted/2)] {
			record.DeleteSnapshot(tx, store.KeyOf(snapshot))
		}
		return true
	}
	// A name that was only presumed a BMC's is hidden for the sake of the history, which the next Tenant cannot read.
	return sweep(tx, record.Apps, in(e, record.Apps)) || sweep(tx, record.Secrets, e.secrets()) || sweep(tx, record.Events, e.events()) ||
		sweep(tx, record.BMCSecrets, keep(in(e, record.BMCSecrets), func(mark *record.BMCSecret) bool { return mark.Presumed }))
}

// sweep deletes the first few records, and reports whether there were any.
func sweep[P store.Object](tx *store.Tx, table store.Table[P], records []P) bool {
	for _, doomed := range records[:min(len(records), mostDeleted)] {
		table.Delete(tx, store.KeyOf(doomed))
	}
	return len(records) > 0
}

// hasOrphanedKubeconfigs is true until their sweeper has caught up. They name only their cluster's UID, so whose they were is lost.
func hasOrphanedKubeconfigs(view store.View) bool {
	for kubeconfig := range record.Kubeconfigs.All(view) {
		if record.Authorities.Get(view, kubeconfig.Namespace) == nil {
			return true
		}
	}
	return false
}
