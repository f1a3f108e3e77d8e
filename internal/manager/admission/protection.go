package admission

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// checkProtection judges by the stored spec, so that applying an outdated file cannot lift the protection and use that at once.
func checkProtection(_ store.View, before, after *api.Cluster) error {
	if before == nil || !before.Spec.DeletionProtection || before.DeletionTimestamp != nil {
		return nil
	}
	const remedy = "If that is meant, first apply the cluster with deletionProtection: false and no other change"
	clusters := api.GroupVersion.WithResource("clusters").GroupResource()
	if after == nil {
		return forbidden(clusters, before.Name, "spec.deletionProtection is set, so it cannot be deleted. %s", remedy)
	}
	var removed []string
	for _, group := range before.Spec.Workers {
		if !slices.ContainsFunc(after.Spec.Workers, func(kept api.WorkerGroup) bool { return kept.Name == group.Name }) {
			removed = append(removed, group.Name)
		}
	}
	if len(removed) > 0 {
		return forbidden(clusters, before.Name, "spec.deletionProtection is set, and this change would remove the worker group %s and wipe its hosts. %s", some(removed), remedy)
	}
	return nil
}
