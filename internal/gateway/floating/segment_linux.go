package floating

import (
	"fmt"
	"io"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
)

// segment speaks ARP or NDP on a link. Unlike a ping, those are answered whatever a neighbour's firewall says.
// What cannot be sent is dropped, as it might have been on the wire.
type segment interface {
	io.Closer
	// announce tells all neighbours that this host has an address.
	announce(netip.Addr)
	ask(neighbour netip.Addr)
	// answer waits until a neighbour answers.
	answer() (netip.Addr, error)
}

func openSegment(own netip.Addr) (s segment, link *net.Interface, err error) {
	index, err := linkWith(own)
	if err != nil {
		return nil, nil, err
	}
	if index == 0 {
		return nil, nil, fmt.Errorf("no interface has %s, beside which the floating address belongs", own)
	}
	if link, err = net.InterfaceByIndex(index); err != nil {
		return nil, nil, err
	}
	switch {
	case len(link.HardwareAddr) != 6:
		return nil, nil, fmt.Errorf("%s is no Ethernet link, so it cannot have a floating address: use the endpoint mode hosts or external", link.Name)
	case own.Is4():
		s, err = openARP(link, own)
	default:
		s, err = openNDP(link)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("opening a socket for announcements on %s: %w", link.Name, err)
	}
	return s, link, nil
}

// routersOn returns the next hops of the link's routes to the default and to hosts in other segments.
func routersOn(link int, own netip.Addr, distant []netip.Addr) (routers []netip.Addr) {
	family := netlink.FAMILY_V6
	if own.Is4() {
		family = netlink.FAMILY_V4
	}
	routes, _ := netlink.RouteList(nil, family)
	for _, route := range routes {
		if !leadsTo(route.Dst, distant) {
			continue
		}
		for _, hop := range append(route.MultiPath, &netlink.NexthopInfo{LinkIndex: route.LinkIndex, Gw: route.Gw}) {
			if router, ok := netip.AddrFromSlice(hop.Gw); ok && hop.LinkIndex == link {
				routers = append(routers, router.Unmap())
			}
		}
	}
	return routers
}

func leadsTo(destination *net.IPNet, distant []netip.Addr) bool {
	if destination == nil || destination.IP.IsUnspecified() {
		return true
	}
	for _, host := range distant {
		if destination.Contains(host.AsSlice()) {
			return true
		}
	}
	return false
}
