// Package departure works out which of a cluster's hosts a spec sends away, and says what keeps them.
// The claim controller, admission and the API's warnings all ask it, so what a user is told beforehand is what happens.
package departure

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/placement"
)

// Groups returns a spec's groups, each of which gives up first the hosts whose data has been given up.
// A control plane then gives up those that have yet to join etcd. The allocation may be nil.
func Groups(cluster *api.Cluster, allocation *record.Allocation) []api.WorkerGroup {
	groups := cluster.InEffect().Groups()
	if allocation == nil {
		return groups
	}
	for i := range groups {
		for _, claim := range allocation.Claims {
			if claim.Group == groups[i].Name && (claim.EraseVolumes || claim.IsControlPlane() && !claim.ServesAPI() && !claim.IsKept()) {
				groups[i].RemoveFirst = append(slices.Clip(groups[i].RemoveFirst), claim.Host)
			}
		}
	}
	return groups
}

// Contends reports whether a host may fill one of the spec's places. A kept host may if it answers and has no successor.
func Contends(view store.View, claim record.Claim) bool {
	return claim.IsStaying() && (!claim.IsKept() || !claim.IsReplaced() && record.IsConnected(record.Hosts.Get(view, claim.Host)))
}

// Contenders returns the hosts that contend. The allocation may be nil.
func Contenders(view store.View, allocation *record.Allocation) (held []placement.Assignment) {
	if allocation == nil {
		return nil
	}
	for _, claim := range allocation.Claims {
		if Contends(view, claim) {
			held = append(held, placement.Assignment{Host: claim.Host, Group: claim.Group, Standby: claim.IsStandby()})
		}
	}
	return held
}

// Foresee returns the contenders for which a spec has no place, in the order of their names.
func Foresee(view store.View, cluster *api.Cluster, allocation *record.Allocation) []record.Claim {
	request := placement.Request{Cluster: allocation.Cluster, Groups: Groups(cluster, allocation), Held: Contenders(view, allocation)}
	for _, held := range request.Held {
		if host := record.Hosts.Get(view, held.Host); host != nil {
			request.Hosts = append(request.Hosts, host)
		}
	}
	// Which hosts go does not depend on those that the site has to offer.
	staysStandby := map[string]bool{}
	for _, assignment := range placement.Place(request).Assignments {
		staysStandby[assignment.Host] = assignment.Standby
	}
	return slices.DeleteFunc(slices.Clone(allocation.Claims), func(claim record.Claim) bool {
		standby, stays := staysStandby[claim.Host]
		return !Contends(view, claim) || stays && (!standby || claim.IsStandby())
	})
}
