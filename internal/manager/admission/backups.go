package admission

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func checkSiteConfig(_ store.View, before, after *api.SiteConfig) error {
	if byDefault := (api.SiteBackup{}).Kept(); after == nil && before.Spec.Backup.Kept() > byDefault {
		return forbidden(api.GroupVersion.WithResource("siteconfigs").GroupResource(), before.Name,
			"without it only %d of the site's %d backups would be kept. If that is meant, first set spec.backup.keep to %[1]d", byDefault, before.Spec.Backup.Kept())
	}
	return nil
}

// checkUnverified refuses to delete a cluster that a restored store is wrong about. Its last snapshot would be of the cluster as the
// backup has it, and the wipe would take the later records that its hosts keep.
func checkUnverified(view store.View, before, after *api.Cluster) error {
	if after != nil || before.DeletionTimestamp != nil || before.InEffect().Backup.SkipLast {
		return nil
	}
	allocation := record.AllocationFor(view, before)
	if allocation == nil {
		return nil
	}
	plans := plan.ForCluster(view, allocation)
	for unverified := range record.UnverifiedOf(view, allocation.Name) {
		claim, held := allocation.ClaimOn(unverified.Name), unverified.Holding
		if claim == nil || held == nil || held.Claim != claim.UID {
			continue
		}
		if node := plans.Plan(*claim).Node; node != nil && node.Digest != held.Plan || held.Escrow.Generation > before.Generation {
			return forbidden(api.GroupVersion.WithResource("clusters").GroupResource(), before.Name,
				"host %s runs it as it was after the backup that the site was restored from. Have an administrator run `muster restore accept cluster %s -n %s` first, "+
					"or set spec.backup.skipLast to delete it without a last snapshot", unverified.Name, before.Name, before.Namespace)
		}
	}
	return nil
}
