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
	if cluster := record.RestorerOf(view, before); cluster != nil {
		return forbidden(api.GroupVersion.WithResource("snapshots").GroupResource(), before.Name,
			"cluster %s is being restored from it. Wait until that has finished, or delete the cluster", cluster.Name)
	}
	return nil
}
