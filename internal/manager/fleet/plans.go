package fleet

import (
	"context"
	"maps"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Run sends agents their plans as the records change. When ctx ends it closes every stream.
func (f *Fleet) Run(ctx context.Context) {
	// Many changes in one snapshot can touch one cluster; its plans are worked out once.
	var plannedAt *store.Snapshot
	planned := map[string]bool{}
	f.Store.Follow(ctx, func(view *store.Snapshot, change store.Change) {
		if view != plannedAt {
			plannedAt, planned = view, map[string]bool{}
		}
		for _, uid := range append(f.notice(view, change), record.ReleasedAllocations(view, change)...) {
			if allocation := record.Allocations.Get(view, uid); allocation != nil && !planned[uid] {
				planned[uid] = true
				f.replanCluster(view, allocation)
			}
		}
		for _, uid := range resealed(view, change) {
			f.resealCluster(view, record.Allocations.Get(view, uid))
		}
	})
	f.stopped.Store(true)
	f.dropAgents()
}

// notice replans the single hosts that a change touches, and returns the UIDs of the clusters that it touches.
func (f *Fleet) notice(view *store.Snapshot, change store.Change) (clusters []string) {
	clusters = plan.ClustersOfApps(view, change)
	switch change.Kind {
	case record.AgentUpgrades.Kind:
		f.noticeUpgrade(view, change)
	case record.Publications.Kind, record.Authorities.Kind:
		return []string{change.Key}
	case record.SiteSettings.Kind:
		for allocation := range record.Allocations.All(view) {
			clusters = append(clusters, allocation.Name)
		}
	case record.Allocations.Kind:
		if before, after, _ := record.Allocations.Changed(change); before != nil {
			for _, claim := range before.Claims {
				if after == nil || after.ClaimOn(claim.Host) == nil {
					f.replanHost(view, claim.Host)
				}
			}
		}
		return []string{change.Key}
	case record.Clusters.Kind:
		if before, after, _ := record.Clusters.Changed(change); before != nil && after != nil && before.Generation != after.Generation {
			return []string{string(after.UID)}
		}
	case record.Secrets.Kind:
		for _, cluster := range plan.UsersOfSecret(view, change.Object()) {
			clusters = append(clusters, string(cluster.UID))
		}
	case record.Hosts.Kind:
		before, after, _ := record.Hosts.Changed(change)
		if before != nil && after != nil && after.Status.Claim == nil && idlePlanInputs(before) != idlePlanInputs(after) {
			f.replanHost(view, change.Key)
		}
		if before != nil && after != nil && plan.AgentWasUpgraded(before, after) {
			f.replanHost(view, change.Key)
		}
		// The steward copies some of a Host's labels to its Node.
		if holder, _ := record.HolderOf(view, change.Key); holder != nil && before != nil && after != nil && !maps.Equal(ownLabels(before), ownLabels(after)) {
			return []string{holder.Name}
		}
	case record.Releases.Kind:
		for _, s := range f.sessions() {
			if holder, _ := record.HolderOf(view, s.host); holder == nil {
				f.replanHost(view, s.host)
			}
		}
	case record.Links.Kind:
		f.noticeLink(change.Key)
	case record.Members.Kind:
		if record.MovesManagers(change) {
			f.noticeManagers()
		}
	case record.Identities.Kind:
		f.noticeLink(change.Key)
		if s := f.session(change.Key); s != nil && !s.isEnrolled(f.Store.Snapshot()) {
			go s.close()
		}
	}
	return clusters
}

// ownLabels leaves out those that a claim sets, on each of its hosts in turn.
func ownLabels(host *api.Host) map[string]string {
	labels := maps.Clone(host.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return api.IsReservedNodeKey(key) })
	return labels
}

func idlePlanInputs(host *api.Host) [3]string {
	return [3]string{host.Spec.Address, string(host.Status.Phase), host.Status.Facts.Architecture}
}

func (f *Fleet) replanHost(view *store.Snapshot, host string) {
	holder, claim := record.HolderOf(view, host)
	if isWithheld(view, holder) {
		return
	}
	if claim != nil && claim.IsControlPlane() {
		f.reseal(view, host)
	}
	if s := f.session(host); s != nil && s.isEnrolled(view) {
		s.offerUnlessStale(view, plan.ForHost(view, host))
	}
}

func (f *Fleet) replanCluster(view *store.Snapshot, allocation *record.Allocation) {
	if isWithheld(view, allocation) {
		return
	}
	f.resealCluster(view, allocation)
	plans := plan.ForCluster(view, allocation)
	for _, claim := range allocation.Claims {
		if s := f.session(claim.Host); s != nil && s.isEnrolled(view) {
			s.offerUnlessStale(view, plans.Plan(claim))
		}
	}
}
