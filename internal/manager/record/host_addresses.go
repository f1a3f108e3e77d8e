package record

import (
	"iter"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// hostsByAddress is no span, since what one agent reports must never make the store refuse another host.
var hostsByAddress = indexBy(func(host *api.Host) (keys []string) {
	for _, address := range AddressesOf(host) {
		keys = append(keys, sortable(address))
	}
	return keys
})

// AddressesOf returns each address that the operator or the agent has given for a host, once.
func AddressesOf(host *api.Host) []netip.Addr {
	var addresses []netip.Addr
	add := func(address netip.Addr) {
		if address = address.Unmap().WithZone(""); !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	for _, text := range []string{host.Spec.Address, host.Status.Address} {
		if text == "" {
			continue
		}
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
		for entry := range view.Lookup(hostsByAddress, sortable(within.From()), sortable(within.To())) {
			if !yield(fromSortable(entry.Indexed), entry.Key) {
				return
			}
		}
	}
}
