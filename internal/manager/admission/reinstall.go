package admission

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// checkReinstalls refuses an Image that a group would wait for in vain, and a repair mode that an older manager would take for replace.
func checkReinstalls(view store.View, before, after *api.Cluster) error {
	if after == nil {
		return nil
	}
	var former []api.WorkerGroup
	if before != nil {
		former = before.InEffect().Groups()
	}
	resource := api.GroupVersion.WithResource("clusters").GroupResource()
	for _, group := range after.InEffect().Groups() {
		if err := record.AwaitsFormat(view, record.Installs.Since); err != nil && group.Repair.Mode == api.RepairReinstall {
			return forbidden(resource, after.Name, "the repair mode reinstall of group %s: %w", group.Name, err)
		}
		isNew := group.Image != "" && !slices.ContainsFunc(former, func(g api.WorkerGroup) bool { return g.Name == group.Name && g.Image == group.Image })
		if isNew && record.Images.Get(view, group.Image) == nil {
			return forbidden(resource, after.Name, "group %s names the Image %s, which the site lacks. "+
				"Name one that `muster get images` lists, or have an administrator run `muster image add %[2]s`", group.Name, group.Image)
		}
	}
	return nil
}
