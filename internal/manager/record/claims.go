package record

import (
	"iter"
	"net/netip"
	"slices"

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
	for _, prefix := range allocation.SiteWide() {
		claim, r := prefixClaim(addressSpace, prefix), netipx.RangeOfPrefix(prefix)
		claim.Before, claim.After = sortable(r.From().Prev()), sortable(r.To().Next())
		claims = append(claims, claim)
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

// SiteWide returns the ranges that no other cluster may overlap.
// A Service range inside the cluster's own pod range is held as part of that.
func (a *Allocation) SiteWide() []netip.Prefix {
	var prefixes []netip.Prefix
	for _, pods := range a.Pods {
		if !pods.Private {
			prefixes = append(prefixes, pods.Prefix)
		}
	}
	for _, services := range a.Services {
		surrounds := func(pods netip.Prefix) bool {
			return pods.Bits() < services.Prefix.Bits() && pods.Overlaps(services.Prefix)
		}
		if !services.Private && !slices.ContainsFunc(prefixes, surrounds) {
			prefixes = append(prefixes, services.Prefix)
		}
	}
	if a.Floating.IsValid() {
		prefixes = append(prefixes, netip.PrefixFrom(a.Floating, a.Floating.BitLen()))
	}
	return prefixes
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

// fromSortable undoes sortable, and ignores what follows the address.
func fromSortable(key string) netip.Addr {
	address, _ := netip.AddrFromSlice([]byte(key[1 : 1+key[0]/8]))
	return address
}

// HeldAddresses yields, in address order, the stretches that clusters hold site-wide and that overlap within.
// Ranges that touch come as one.
func HeldAddresses(view store.View, within netipx.IPRange) iter.Seq[netipx.IPRange] {
	return func(yield func(netipx.IPRange) bool) {
		for run := range view.Runs(rangeClaim(addressSpace, within)) {
			if !yield(netipx.IPRangeFrom(fromSortable(run.First), fromSortable(run.Last))) {
				return
			}
		}
	}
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
