package record

import (
	"iter"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// hostAddressSpace only finds hosts by address. Each entry ends in its host's name, so none can clash:
// what one agent reports must never make the store refuse another host.
const hostAddressSpace = "host-address"

const afterEveryName = "\xff"

func hostAddressEntries(object store.Object) []store.Span {
	host := object.(*api.Host)
	var entries []store.Span
	for _, address := range AddressesOf(host) {
		key := sortable(address) + host.Name
		entries = append(entries, store.Span{Space: hostAddressSpace, First: key, Last: key, What: "its address"})
	}
	return entries
}

// AddressesOf returns each address that the operator or the agent has given for a host, once.
func AddressesOf(host *api.Host) []netip.Addr {
	var addresses []netip.Addr
	add := func(address netip.Addr) {
		if address = address.Unmap().WithZone(""); !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	for _, text := range []string{host.Spec.Address, host.Status.Address} {
		if address, err := netip.ParseAddr(text); err == nil {
			add(address)
		}
	}
	for _, text := range host.Status.Addresses {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			add(prefix.Addr())
		}
	}
	return addresses
}

// HostsWithin yields, in address order, the hosts' addresses in a range, each with its host's name.
func HostsWithin(view store.View, within netipx.IPRange) iter.Seq2[netip.Addr, string] {
	return func(yield func(netip.Addr, string) bool) {
		wanted := rangeSpan(hostAddressSpace, within)
		wanted.Last += afterEveryName
		for owner := range view.Owners(wanted) {
			if !yield(fromSortable(owner.First), owner.Key) {
				return
			}
		}
	}
}
