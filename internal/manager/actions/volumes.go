package actions

import (
	"net/http"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/departure"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/rollout"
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
		if cluster != nil && cluster.DeletionTimestamp == nil && claim.Stage == "" && !claim.Kept && claim.Replace != rollout.Asked {
			return route.Errorf(http.StatusConflict, "no change is waiting for host %q. To have it leave cluster %s with its data, "+
				"run `muster host replace %[1]s --erase-volumes`, or give that flag when you scale or delete the cluster", name, allocation.Cluster)
		}
		next := allocation.Edit()
		if err := giveUpVolumes(tx, next, next.ClaimOn(name)); err != nil {
			return err
		}
		if cluster != nil {
			if err := record.OutdateConditions(tx, cluster); err != nil {
				return err
			}
		}
		return record.Allocations.Put(tx, next)
	})
}

// giveUpVolumes must be called on a copy from Edit.
func giveUpVolumes(tx *store.Tx, next *record.Allocation, claim *record.Claim) error {
	if err := record.AwaitsFormat(tx, 2); err != nil {
		return route.Errorf(http.StatusConflict, "an order to erase volumes cannot be stored: %v", err)
	}
	cluster, news := record.ClusterOf(tx, next), record.MustStay(tx, next, *claim)
	if claim.EraseVolumes = true; cluster == nil || !news {
		return nil
	}
	return record.AddEvent(tx, "Cluster", cluster, departure.GivenUp(tx, next, []record.Claim{*claim}))
}
