package cluster

import (
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// gather lets a burst of changes to a cluster's hosts cost one run.
const gather = 50 * time.Millisecond

// Declare implements controller.Reconciler.
func (r *Reconciler) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "clusters", Workers: 32, Held: controller.WithItsCluster,
		Reads: []controller.Input{
			controller.SameKey(record.Clusters.Kind).When(isNews),
			controller.On(record.Allocations, func(c controller.Change[*record.Allocation]) { c.Add(c.Object.Cluster) }),
			controller.On(record.Refusals, func(c controller.Change[*record.Refusal]) { c.Add(c.Object.Cluster) }),
			controller.Keys(clusterOfUID, record.ClusterOrders.Kind, record.Observations.Kind, record.Publications.Kind, record.Authorities.Kind),
			controller.On(record.Hosts, func(c controller.Change[*api.Host]) {
				if claim := c.Object.Status.Claim; claim != nil {
					c.AddAfter(claim.Cluster, gather)
				}
			}),
			controller.Keys(awaitingTemplate, record.Templates.Kind),
			controller.SameKey(record.Scalings.Kind),
			controller.Consults(record.TemplateRollouts.Kind, record.TemplateRevisions.Kind, record.TemplateSecrets.Kind),
			controller.On(record.Installs, noticeInstall),
			controller.On(record.Snapshots, noticeSnapshot),
			controller.On(record.Tenants, noticeTenant),
			controller.Keys(usersOfSecret, record.Secrets.Kind, record.BMCSecrets.Kind),
			controller.Keys(everyCluster, record.Images.Kind, record.SiteSettings.Kind, record.SiteConfigs.Kind, record.LoginMigrations.Kind),
			controller.Keys(everyCluster, record.Members.Kind).When(changesAddress),
			controller.Keys(record.Released, record.Restores.Kind, record.UnverifiedHosts.Kind),
			controller.Consults(record.Releases.Kind, record.Apps.Kind, record.Kubeconfigs.Kind, record.AgentUpgrades.Kind, record.Sites.Kind, record.Identities.Kind, record.HostHistories.Kind),
		},
		Owns:     []*store.Kind{record.Clusters.Kind, record.Allocations.Kind, record.ClusterOrders.Kind, record.StoredOptions.Kind, record.Authorities.Kind, record.Powers.Kind, record.Installs.Kind, record.Refusals.Kind, record.Revivals.Kind},
		Describe: r.describeHeld, Describes: []*store.Kind{record.Clusters.Kind},
	}
}

// isNews leaves out this controller's own writes. A Cluster that has shrunk may no longer be too large for its next step.
func isNews(_ store.View, change store.Change) bool {
	before, after, _ := record.Clusters.Changed(change)
	return after != nil && (before == nil || before.UID != after.UID || before.Generation != after.Generation ||
		after.DeletionTimestamp != nil || change.AfterSize < change.BeforeSize-1<<10 || isOutdated(after) && !isOutdated(before))
}

// isOutdated is true after record.OutdateConditions.
func isOutdated(cluster *api.Cluster) bool {
	return len(cluster.Status.Conditions) > 0 && cluster.Status.Conditions[0].ObservedGeneration == 0
}

func changesAddress(_ store.View, change store.Change) bool {
	before, after, _ := record.Members.Changed(change)
	return before == nil || after == nil || before.Status.Address != after.Status.Address ||
		before.Annotations[api.AnnotationBoot] != after.Annotations[api.AnnotationBoot]
}

func clusterOfUID(view store.View, change store.Change) []string {
	if allocation := record.Allocations.Get(view, change.Key); allocation != nil {
		return []string{allocation.Cluster}
	}
	return nil
}

func usersOfSecret(view store.View, change store.Change) (keys []string) {
	for _, cluster := range plan.UsersOfSecret(view, change.Object()) {
		keys = append(keys, store.KeyOf(cluster))
	}
	return keys
}

func everyCluster(view store.View, _ store.Change) (keys []string) {
	for cluster := range record.Clusters.All(view) {
		keys = append(keys, store.KeyOf(cluster))
	}
	return keys
}

// noticeTenant covers who gets the site's logins, and how much room there is for snapshots.
func noticeTenant(c controller.Change[*api.Tenant]) {
	if c.IsNewSpec() {
		queueNamespace(c.View, c.Key, c)
	}
}

// noticeSnapshot queues the whole namespace when its snapshots may have reached their limit, or fallen below it.
func noticeSnapshot(c controller.Change[*api.Snapshot]) {
	namespace := c.Object.Namespace
	c.Add(store.Key(namespace, c.Object.Status.Cluster))
	tenant, used := record.Tenants.Get(c.View, namespace), c.View.Usage(namespace)
	if tenant != nil && used.FileBytes+c.Object.Status.Size >= record.ShareOf(tenant, used).FileBytes {
		queueNamespace(c.View, namespace, c)
	}
}

func queueNamespace(view store.View, namespace string, queue controller.Queue) {
	for cluster := range record.Clusters.Prefix(view, namespace+"/") {
		queue.Add(store.KeyOf(cluster))
	}
}
