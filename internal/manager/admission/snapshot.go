package admission

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func checkSnapshot(view store.View, before, after *api.Snapshot) error {
	if after != nil {
		return nil
	}
	for cluster := range record.Clusters.Prefix(view, before.Namespace+"/") {
		if allocation := record.AllocationFor(view, cluster); allocation != nil && allocation.Restore != nil && allocation.Restore.From.Digest == before.Status.Digest {
			return forbidden(api.GroupVersion.WithResource("snapshots").GroupResource(), before.Name,
				"cluster %s is being restored from it. Wait until that has finished", cluster.Name)
		}
	}
	return nil
}
