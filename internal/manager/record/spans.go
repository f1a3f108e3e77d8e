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

func allocationSpans(object store.Object) []store.Span {
	allocation := object.(*Allocation)
	var spans []store.Span
	for _, prefix := range allocation.SiteWide() {
		span, r := prefixSpan(addressSpace, prefix), netipx.RangeOfPrefix(prefix)
		span.Before, span.After = sortable(r.From().Prev()), sortable(r.To().Next())
		spans = append(spans, span)
	}
	blockSpace := "blocks/" + allocation.Name
	for _, held := range allocation.Claims {
		spans = append(spans, hostSpan(held.Host))
		for _, block := range held.PodCIDRs {
			spans = append(spans, prefixSpan(blockSpace, block))
		}
	}
	return spans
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
	for _, held := range a.Addresses.Held {
		prefixes = append(prefixes, netip.PrefixFrom(held.Address, held.Address.BitLen()))
	}
	return prefixes
}

func hostSpan(name string) store.Span {
	return store.Span{Space: hostSpace, First: name, Last: name, What: name}
}

func prefixSpan(space string, prefix netip.Prefix) store.Span {
	span := rangeSpan(space, netipx.RangeOfPrefix(prefix))
	span.What = prefix.String()
	return span
}

func rangeSpan(space string, r netipx.IPRange) store.Span {
	return store.Span{Space: space, First: sortable(r.From()), Last: sortable(r.To())}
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
		for run := range view.Runs(rangeSpan(addressSpace, within)) {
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
	for owner := range view.Owners(rangeSpan(addressSpace, within)) {
		held = append(held, HeldRange{Prefix: netip.MustParsePrefix(owner.What), Allocation: Allocations.Get(view, owner.Key)})
	}
	return held
}
