package record

import (
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// WipeOf returns how a host is to be wiped: as its cluster says, and at least as its Tenant does.
// A standby has run nothing, and a gateway nothing of the tenant's.
func WipeOf(view store.View, allocation *Allocation, claim Claim) api.Wipe {
	if claim.IsStandby() || claim.Group == api.GatewaysGroup {
		return api.Wipe{}
	}
	wipe, least := allocation.Wipe, leastWipeOf(view, allocation)
	if cluster := ClusterOf(view, allocation); cluster != nil {
		wipe = cluster.InEffect().Wipe
	}
	if least.Policy == api.WipeQuarantine {
		wipe.Policy = least.Policy
	}
	for _, path := range least.Paths {
		if !slices.Contains(wipe.Paths, path) {
			wipe.Paths = append(slices.Clip(wipe.Paths), path)
		}
	}
	return wipe
}

// quarantineIfAsked holds back a host whose wipe is confirmed, if its cluster's policy says so.
// The mark is on the host's Identity, so it lasts until the host has another key.
func quarantineIfAsked(tx *store.Tx, allocation *Allocation, claim Claim) error {
	identity := Identities.Get(tx, claim.Host)
	if identity == nil || WipeOf(tx, allocation, claim).Policy != api.WipeQuarantine {
		return nil
	}
	marked := *identity
	marked.QuarantinedBy = allocation.Cluster
	return Identities.Put(tx, &marked)
}

// QuarantinedBy returns the key of the cluster whose policy holds a host back, or "".
func QuarantinedBy(view store.View, host string) string {
	if identity := Identities.Get(view, host); identity != nil {
		return identity.QuarantinedBy
	}
	return ""
}
