package admission

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func checkRelease(view store.View, before, after *api.Release) error {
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
		if cluster.Spec.Version == before.Name {
			users = append(users, store.KeyOf(cluster))
		}
	}
	if len(users) == 0 {
		return nil
	}
	slices.Sort(users)
	return forbidden(api.GroupVersion.WithResource("releases").GroupResource(), before.Name,
		"these clusters use it: %s. Upgrade or delete them first, and wait until that has finished", some(slices.Compact(users)))
}
