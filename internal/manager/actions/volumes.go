package actions

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/departure"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

// EraseVolumes gives up the data of a host that something is waiting for. On any other the order would lie in wait for a later change.
func (a *Actions) EraseVolumes(r *http.Request, _ route.None) (route.None, error) {
	name, caller := r.PathValue("name"), auth.CallerOf(r.Context())
	return route.None{}, a.Store.Update(r.Context(), func(tx *store.Tx) error {
		allocation, claim := record.HolderOf(tx, name)
		if !caller.Holds(tx, name) || caller.Role != api.RoleAdmin && record.IsUnverified(tx, name) {
			return route.Errorf(http.StatusForbidden, "this tenant holds no host %.63q; `muster get hosts` lists those that it holds", name)
		}
		if record.Hosts.Get(tx, name) == nil {
			return route.Errorf(http.StatusNotFound, "there is no host %.80q; `muster get hosts` lists them", name)
		}
		if claim == nil {
			return route.Errorf(http.StatusConflict, "host %q is in no cluster, so it has no volumes that a manager could erase", name)
		}
		cluster := record.ClusterOf(tx, allocation)
		if cluster != nil && cluster.DeletionTimestamp == nil && claim.IsStaying() && !claim.IsKept() && claim.Replacement() != lifecycle.Asked {
			if claim.Reinstall.Held || claim.Reinstall.GivenUp {
				return giveUpRootData(tx, cluster, allocation, *claim)
			}
			return route.Errorf(http.StatusConflict, "no change is waiting for host %q. To have it leave cluster %s with its data, "+
				"run `muster host replace %[1]s --erase-volumes`, or give that flag when you scale or delete the cluster", name, allocation.Cluster)
		}
		if err := giveUpVolumes(tx, name); err != nil || cluster == nil {
			return err
		}
		return record.OutdateConditions(tx, cluster)
	})
}

func giveUpRootData(tx *store.Tx, cluster *api.Cluster, allocation *record.Allocation, claim record.Claim) error {
	if claim.Reinstall.GivenUp {
		return nil
	}
	return cmp.Or(
		record.AddEvent(tx, "Cluster", cluster, record.Event{Warning: true, Reason: "VolumesGivenUp", Message: fmt.Sprintf(
			"an order lets host %s be reinstalled, although it %s", claim.Host, record.LostToReinstall(tx, allocation, claim))}),
		record.GiveUpRootData(tx, allocation, claim.Host),
		record.OutdateConditions(tx, cluster))
}

func giveUpVolumes(tx *store.Tx, host string) error {
	if err := record.AwaitsFormat(tx, 2); err != nil {
		return route.Errorf(http.StatusConflict, "an order to erase volumes cannot be stored: %v", err)
	}
	allocation, claim := record.HolderOf(tx, host)
	if cluster := record.ClusterOf(tx, allocation); cluster != nil && record.MustStay(tx, allocation, *claim) {
		if err := record.AddEvent(tx, "Cluster", cluster, departure.GivenUp(tx, allocation, []record.Claim{*claim})); err != nil {
			return err
		}
	}
	return record.GiveUpVolumes(tx, allocation, host)
}
