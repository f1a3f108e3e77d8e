package record

import (
	"net/netip"

	"go4.org/netipx"

	"github.com/muster/muster/internal/manager/store"
)

// The spaces in which nothing may have two owners. Each cluster also has one for its nodes' blocks.
const (
	hostSpace    = "host"
	addressSpace = "address"
)

func allocationClaims(object store.Object) []store.Claim {
	allocation := object.(*Allocation)
	var claims []store.Claim
	for _, ranges := range [][]Range{allocation.Pods, allocation.Services} {
		for _, r := range ranges {
			if !r.Private {
				claims = append(claims, prefixClaim(addressSpace, r.Prefix))
			}
		}
	}
	blockSpace := "blocks/" + allocation.Name
	for _, member := range allocation.Members {
		claims = append(claims, hostClaim(member.Host))
		for _, block := range member.PodCIDRs {
			claims = append(claims, prefixClaim(blockSpace, block))
		}
	}
	return claims
}

func hostClaim(name string) store.Claim {
	return store.Claim{Space: hostSpace, First: name, Last: name, What: name}
}

func prefixClaim(space string, prefix netip.Prefix) store.Claim {
	claim := rangeClaim(space, netipx.RangeOfPrefix(prefix))
	claim.What = prefix.String()
	return claim
}

func rangeClaim(space string, r netipx.IPRange) store.Claim {
	return store.Claim{Space: space, First: sortable(r.From()), Last: sortable(r.To())}
}

// sortable encodes an address so that strings compare as addresses do, with the families apart.
func sortable(address netip.Addr) string {
	return string(append([]byte{byte(address.BitLen())}, address.AsSlice()...))
}

// HeldRange is a site-wide range and the allocation that holds it.
type HeldRange struct {
	Prefix     netip.Prefix
	Allocation *Allocation
}

// HeldRanges returns, in address order, the site-wide ranges that overlap within.
func HeldRanges(view store.View, within netipx.IPRange) []HeldRange {
	var held []HeldRange
	for owner := range view.Owners(rangeClaim(addressSpace, within)) {
		held = append(held, HeldRange{Prefix: netip.MustParsePrefix(owner.What), Allocation: Allocations.Get(view, owner.Key)})
	}
	return held
}
