package fabric

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Labs take 10.77.0.0, 10.78.0.0 and so on, and stop short of the default range of Services.
const firstOctet, lastOctet = 77, 95

// DefaultSubnet returns the first subnet that a lab would try.
func (l Layout) DefaultSubnet() netip.Prefix { return l.candidate(firstOctet) }

func (l Layout) candidate(octet byte) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, octet, 0, 0}), l.Bits()).Masked()
}

// FreeSubnet returns the layout's subnet, or without one the first default, provided that it overlaps no route.
func (l Layout) FreeSubnet() (netip.Prefix, error) {
	routes, err := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return netip.Prefix{}, fmt.Errorf("listing this machine's routes: %w", err)
	}
	if l.Subnet.IsValid() {
		if route := overlap(l.Subnet, routes); route != "" {
			return netip.Prefix{}, fmt.Errorf("subnet %s overlaps this machine's route to %s. Choose another --subnet, or leave the flag out", l.Subnet, route)
		}
		return l.Subnet, nil
	}
	for octet := byte(firstOctet); octet <= lastOctet; octet++ {
		if subnet := l.candidate(octet); overlap(subnet, routes) == "" {
			return subnet, nil
		}
	}
	return netip.Prefix{}, fmt.Errorf("every default subnet overlaps a route of this machine, the first its route to %s. Give a free /%d with --subnet",
		overlap(l.DefaultSubnet(), routes), l.Bits())
}

func overlap(subnet netip.Prefix, routes []netlink.Route) string {
	for _, route := range routes {
		destination, err := netip.ParsePrefix(route.Dst.String())
		// VPNs write their default route as two halves.
		if err != nil || destination.Bits() <= 1 || !destination.Overlaps(subnet) {
			continue
		}
		if link, err := net.InterfaceByIndex(route.LinkIndex); err == nil {
			return fmt.Sprintf("%s on %s", destination, link.Name)
		}
		return destination.String()
	}
	return ""
}
