package record

import (
	"fmt"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// WithdrawReinstall drops a reinstall that has failed, so that no later retry takes the host down outside a rollout.
func WithdrawReinstall(tx *store.Tx, host string) error {
	install := EditInstall(tx, host)
	if install.Order == nil || install.IsUnderWay() {
		return nil
	}
	install.Order = nil
	return Installs.Put(tx, install)
}

// LostToReinstall completes a sentence that begins with a host's name: what it holds that a reinstall may erase. It is "" if there is nothing.
func LostToReinstall(view store.View, allocation *Allocation, claim Claim) string {
	volumes := VolumesOf(view, allocation, claim)
	if volumes.Unknown {
		return api.HostVolumes{Unknown: true}.Describe()
	}
	if volumes.Count == 0 {
		return ""
	}
	lost := int(volumes.Count - max(0, Observations.Get(view, allocation.Name).Report.Volumes.Hosts[claim.UID].Lasting))
	if lost <= 0 {
		return ""
	}
	names := volumes.Names[:min(len(volumes.Names), lost)]
	list := strings.Join(names, ", ")
	if more := lost - len(names); more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	return "may hold the data of " + list + " on its root file system"
}
