package admission

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

func checkRelease(view store.View, before, after *api.Release) error {
	if before == nil {
		return checkNewRelease(view, after)
	}
	if after != nil {
		return nil
	}
	var users []string
	for allocation := range record.Allocations.All(view) {
		if allocation.Uses(before.Name) {
			users = append(users, allocation.Cluster)
		}
	}
	for cluster := range record.Clusters.All(view) {
		if cluster.InEffect().Version != "" && api.AllowsRelease(cluster.InEffect().Version, before.Name) && record.ReleaseWantedBy(view, cluster) == before.Name {
			users = append(users, store.KeyOf(cluster))
		}
	}
	if len(users) == 0 {
		return nil
	}
	slices.Sort(users)
	return forbidden(api.GroupVersion.WithResource("releases").GroupResource(), before.Name,
		"these clusters use it: %s. Upgrade or delete them first, and wait until that has finished", text.List(slices.Compact(users)))
}

func checkNewRelease(view store.View, release *api.Release) error {
	resource := api.GroupVersion.WithResource("releases").GroupResource()
	if why := release.Unsupported(); why != "" {
		return forbidden(resource, release.Name, "%s", why)
	}
	if err := awaitsRevisions(view, release.Name); err != nil {
		return forbidden(resource, release.Name, "a further revision: %w", err)
	}
	if i := slices.IndexFunc(release.Spec.Files, func(file api.ReleaseFile) bool { return api.IsAddOn(file.Name) }); i >= 0 {
		if err := record.AwaitsFormat(view, record.TrafficFormat); err != nil {
			return forbidden(resource, release.Name, "the file %s: %w", release.Spec.Files[i].Name, err)
		}
	}
	return nil
}

func awaitsRevisions(view store.View, version string) error {
	if api.KubernetesOf(version) == version {
		return nil
	}
	return record.AwaitsFormat(view, record.RevisionFormat)
}

// checkClusterVersion refuses at once a version that the cluster would otherwise wait for in vain.
func checkClusterVersion(view store.View, before, after *api.Cluster) error {
	if after == nil || after.InEffect().Version == "" || before != nil && before.InEffect().Version == after.InEffect().Version {
		return nil
	}
	resource := api.GroupVersion.WithResource("clusters").GroupResource()
	if err := awaitsRevisions(view, after.InEffect().Version); err != nil {
		return forbidden(resource, after.Name, "a revision in spec.version: %w", err)
	}
	name, allocation := record.ReleaseWantedBy(view, after), record.AllocationFor(view, after)
	var why string
	if target := record.Releases.Get(view, name); target == nil {
		why = api.UnsupportedKubernetes(name)
	} else if allocation != nil && name != allocation.Version {
		why = allocation.ObjectionTo(view, target)
	}
	if why != "" {
		return forbidden(resource, after.Name, "the cluster cannot take up %s: %s", name, why)
	}
	return nil
}
