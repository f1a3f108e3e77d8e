//go:build linux

package linux

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/network/dns"
	"github.com/muster/muster/internal/protocol"
)

// Network implements hostos.OS.
func (h *Host) Network(ctx context.Context) protocol.HostNetwork {
	// A name's addresses come in any order, and a report that differs is sent.
	found := protocol.HostNetwork{Routers: routers(), Managers: slices.Compact(slices.SortedFunc(h.managerAddresses(ctx), netip.Addr.Compare))}
	found.Resolvers = dns.HostResolvers()
	own, _ := stableAddresses() // Addresses reports the failure.
	for _, address := range own {
		found.Own = append(found.Own, address.Addr())
	}
	return found
}

// routers returns the next hops in every routing table. Link-local ones are left out, since no cluster can have such an address.
func routers() []netip.Addr {
	defaults, others := map[netip.Addr]bool{}, map[netip.Addr]bool{}
	// A host that speaks BGP can have a great many routes, so they are not collected.
	_ = netlink.RouteListFilteredIter(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE, func(route netlink.Route) bool {
		found := others
		if isDefault(route) {
			found = defaults
		}
		for _, hop := range append(route.MultiPath, &netlink.NexthopInfo{Gw: route.Gw, Via: route.Via}) {
			if address := nextHop(hop); address.IsGlobalUnicast() {
				found[address] = true
			}
		}
		return true
	})
	maps.DeleteFunc(others, func(address netip.Addr, _ bool) bool { return defaults[address] })
	return slices.Concat(slices.SortedFunc(maps.Keys(defaults), netip.Addr.Compare), slices.SortedFunc(maps.Keys(others), netip.Addr.Compare))
}

func nextHop(hop *netlink.NexthopInfo) netip.Addr {
	gateway := hop.Gw
	// The next hop of an IPv4 route may be an IPv6 address.
	if via, ok := hop.Via.(*netlink.Via); ok && via != nil {
		gateway = via.Addr
	}
	address, _ := netip.AddrFromSlice(gateway)
	return address.Unmap()
}
