package fleet

import (
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// planInputs are the kinds that plans are made from, and whom a change to each concerns. StalePlans finds what they miss.
func (f *Fleet) planInputs() []controller.Input {
	cluster := func(uid string) {
		f.replans.Add(subject{cluster: uid})
		f.seals.add(uid)
	}
	host := func(name string) {
		if f.session(name) != nil {
			f.replans.Add(subject{host: name})
		}
	}
	everyone := func() { f.replans.Add(subject{}) }
	return []controller.Input{
		each(cluster, ownKey, record.Publications.Kind, record.Authorities.Kind, record.ClusterOrders.Kind),
		each(cluster, ownNamespace, record.StoredOptions.Kind),
		each(cluster, clustersOfNamespace, record.Tenants.Kind).When(changesTenant),
		each(cluster, plan.ClustersOfApps, record.Apps.Kind, record.Secrets.Kind, record.BMCSecrets.Kind),
		each(cluster, usersOfSecret, record.Secrets.Kind, record.BMCSecrets.Kind),
		each(cluster, record.ReleasedAllocations, record.UnverifiedHosts.Kind),
		each(host, ownKey, record.UnverifiedHosts.Kind),
		on(func(*store.Snapshot, store.Change) { everyone() }, record.Releases.Kind, record.SiteSettings.Kind, record.Restores.Kind),
		controller.On(record.SiteConfigs, func(c controller.Change[*api.SiteConfig]) {
			if c.Created || c.Deleted || !slices.Equal(c.Before.Spec.SiteRanges, c.After.Spec.SiteRanges) || !reflect.DeepEqual(c.Before.Spec.BGP, c.After.Spec.BGP) {
				everyone()
			}
		}),
		controller.On(record.Clusters, func(c controller.Change[*api.Cluster]) {
			if c.IsNewSpec() || !isSameMeta(c.Before.ObjectMeta, c.After.ObjectMeta) || !reflect.DeepEqual(c.Before.Declared().Status.Template, c.After.Declared().Status.Template) {
				cluster(string(c.Object.UID))
			}
		}),
		controller.On(record.Allocations, func(c controller.Change[*record.Allocation]) {
			if cluster(c.Key); c.Created {
				return
			}
			for _, name := range record.ChangedClaims(c.Before, c.After) {
				if c.Deleted || c.After.ClaimOn(name) == nil {
					host(name)
				}
			}
		}),
		controller.On(record.Hosts, func(c controller.Change[*api.Host]) {
			if c.Created || c.Deleted {
				host(c.Key)
				return
			}
			// The steward copies some of a Host's labels to its Node, and a seal has its spec.
			// It also defragments no member that is short of disk.
			if !isSameMeta(c.Before.ObjectMeta, c.After.ObjectMeta) || (record.EtcdDiskShortage(c.Before) == nil) != (record.EtcdDiskShortage(c.After) == nil) {
				if holder, _ := record.HolderOf(c.View, c.Key); holder != nil {
					cluster(holder.Name)
				}
			}
			// An idle host's plan has its address, and what it is to fetch ahead.
			idle := c.After.Status.Claim == nil && (c.Before.Spec.Address != c.After.Spec.Address || c.Before.Status.Phase != c.After.Status.Phase)
			if idle || c.Before.Status.Facts.Architecture != c.After.Status.Facts.Architecture || plan.AgentWasUpgraded(c.Before, c.After) {
				host(c.Key)
			}
		}),
		controller.On(record.AgentUpgrades, func(c controller.Change[*record.AgentUpgrade]) {
			for _, upgrade := range []*record.AgentUpgrade{c.Before, c.After} {
				if upgrade != nil {
					for _, name := range upgrade.Trying {
						host(name)
					}
				}
			}
		}),
		// A host gets plans only while it is enrolled, and its stream ends with that.
		controller.Consults(record.Identities.Kind),
		// These never change, and are there before a cluster names them.
		controller.Consults(record.TemplateSecrets.Kind, record.TemplateRevisions.Kind),
		// That etcd has run matters only to a host that connects without a saved plan.
		controller.Consults(record.Observations.Kind),
	}
}

// sealInputs are what seals are made from besides. Whatever replans a cluster also has its seal looked at.
func (f *Fleet) sealInputs() []controller.Input {
	return []controller.Input{
		each(f.seals.hurry, ownKey, record.Authorities.Kind),
		each(f.seals.hurry, holderOfKey, record.Identities.Kind),
		each(f.seals.add, ownNamespace, record.Kubeconfigs.Kind),
		each(f.seals.add, clustersOfNamespace, record.Namespaces.Kind),
		controller.On(record.Apps, func(c controller.Change[*api.App]) {
			if c.IsNewSpec() || !isSameMeta(c.Before.ObjectMeta, c.After.ObjectMeta) {
				if cluster := record.Clusters.Get(c.View, store.Key(c.Object.Namespace, c.Object.Spec.Cluster)); cluster != nil {
					f.seals.add(string(cluster.UID))
				}
			}
		}),
		controller.On(record.SiteKeys, func(c controller.Change[*record.SiteKey]) {
			if !c.Deleted && (c.Created || c.Before.Current != c.After.Current) {
				f.replans.Add(subject{})
			}
		}),
	}
}

// streamInputs decide which hosts this manager judges, and which streams it keeps.
func (f *Fleet) streamInputs() []controller.Input {
	return []controller.Input{
		each(f.noticeHost, ownKey, record.Links.Kind, record.Identities.Kind),
		controller.On(record.Hosts, func(c controller.Change[*api.Host]) {
			if c.Created || c.Deleted {
				f.noticeHost(c.Key)
			}
		}),
		on(func(view *store.Snapshot, change store.Change) {
			if record.MovesManagers(change) {
				f.noticeManagers(view)
			}
		}, record.Members.Kind),
		on(func(*store.Snapshot, store.Change) {
			for _, s := range f.sessions() {
				f.judgeCertificate(s)
			}
		}, record.Sites.Kind),
	}
}

func on(notice func(*store.Snapshot, store.Change), kinds ...*store.Kind) controller.Input {
	return controller.Input{Kinds: kinds, Notice: func(view *store.Snapshot, change store.Change, _ controller.Queue) { notice(view, change) }}
}

// each calls do with all that a change to one of the kinds concerns.
func each(do func(string), concerned func(store.View, store.Change) []string, kinds ...*store.Kind) controller.Input {
	return on(func(view *store.Snapshot, change store.Change) {
		for _, key := range concerned(view, change) {
			do(key)
		}
	}, kinds...)
}

func ownKey(_ store.View, change store.Change) []string { return []string{change.Key} }

// ownNamespace is for the kinds that are filed under their cluster's UID.
func ownNamespace(_ store.View, change store.Change) []string {
	return []string{change.Object().GetNamespace()}
}

func holderOfKey(view store.View, change store.Change) []string {
	if holder, _ := record.HolderOf(view, change.Key); holder != nil {
		return []string{holder.Name}
	}
	return nil
}

func clustersOfNamespace(view store.View, change store.Change) (uids []string) {
	for cluster := range record.Clusters.Prefix(view, change.Key+"/") {
		uids = append(uids, string(cluster.UID))
	}
	return uids
}

func usersOfSecret(view store.View, change store.Change) (uids []string) {
	for _, cluster := range plan.UsersOfSecret(view, change.Object()) {
		uids = append(uids, string(cluster.UID))
	}
	return uids
}

// changesTenant leaves out the changes to a Tenant's status, which follows every host that it gains.
func changesTenant(_ store.View, change store.Change) bool {
	before, after, _ := record.Tenants.Changed(change)
	return before == nil || after == nil || !isSameMeta(before.ObjectMeta, after.ObjectMeta) || !reflect.DeepEqual(before.Spec, after.Spec)
}

// isSameMeta disregards what changes with an object's status: its resourceVersion, and the labels that a claim gives a Host.
func isSameMeta(a, b metav1.ObjectMeta) bool {
	if !maps.Equal(a.Labels, b.Labels) && !maps.Equal(ownLabels(a.Labels), ownLabels(b.Labels)) {
		return false
	}
	a.ResourceVersion, a.Labels, b.ResourceVersion, b.Labels = "", nil, "", nil
	return reflect.DeepEqual(&a, &b)
}

func ownLabels(labels map[string]string) map[string]string {
	labels = maps.Clone(labels)
	for _, key := range api.ClaimLabels() {
		delete(labels, key)
	}
	return labels
}
