package recovery

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func isAt(prefix netip.Prefix) func(record.ServiceAddress) bool {
	return func(held record.ServiceAddress) bool { return prefix.IsSingleIP() && held.Address == prefix.Addr() }
}

// hasLetGo reports whether a cluster gave up a Service's address after the backup: all of its nodes have reported, and none has it.
func hasLetGo(view store.View, allocation *record.Allocation, address netip.Prefix) bool {
	return slices.ContainsFunc(allocation.Addresses.Held, isAt(address)) && !slices.ContainsFunc(allocation.Claims, func(claim record.Claim) bool {
		said := record.UnverifiedHosts.Get(view, claim.Host)
		return claim.IsNode() && (said == nil || !said.Heard || said.Holding != nil && said.Holding.ClusterUID == allocation.Name && slices.Contains(said.Holding.Ranges, address))
	})
}

// takeServiceAddresses drops, from other clusters, those that allocationFrom has found let go.
func takeServiceAddresses(tx *store.Tx, taker *record.Allocation) error {
	for _, prefix := range taker.SiteWide() {
		for _, held := range record.HeldRanges(tx, netipx.RangeOfPrefix(prefix)) {
			if held.Allocation.Name == taker.Name {
				continue
			}
			if err := record.SurrenderAddress(tx, record.Allocations.Get(tx, held.Allocation.Name), held.Prefix.Addr()); err != nil {
				return err
			}
		}
	}
	return nil
}
