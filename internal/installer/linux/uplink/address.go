//go:build linux

package uplink

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/protocol"
)

// settings are what a link is given, by an Uplink or by a lease.
type settings struct {
	address netip.Prefix
	// lifetime is zero for an address that stays.
	lifetime    time.Duration
	routes      []netlink.Route
	nameservers []netip.Addr
	search      []string
}

// configure makes one attempt to give a card or a bond its VLAN and its address. A lease is renewed until undo is called.
func (n Network) configure(ctx context.Context, base netlink.Link, uplink protocol.Uplink) (undo func(), err error) {
	link, err := tagged(base, uplink.VLAN)
	if err != nil {
		return nil, err
	}
	stop := func() {}
	if uplink.Address.IsValid() {
		err = n.applyStatic(link, uplink)
	} else {
		stop, err = (&dhcpClient{Network: n, link: link, nameservers: uplink.Nameservers}).start(ctx)
	}
	if err != nil {
		_ = reset(link)
		return nil, err
	}
	return func() {
		stop()
		_ = reset(link)
	}, nil
}

func (n Network) applyStatic(link netlink.Link, uplink protocol.Uplink) error {
	s := settings{address: uplink.Address, nameservers: uplink.Nameservers}
	if uplink.Gateway.IsValid() {
		s.routes = []netlink.Route{{Gw: uplink.Gateway.AsSlice()}}
	} else if uplink.Address.Addr().Is6() {
		// The router is then the one that announces itself.
		if err := os.WriteFile("/proc/sys/net/ipv6/conf/"+link.Attrs().Name+"/accept_ra", []byte("1"), 0); err != nil {
			return err
		}
	}
	return n.apply(link, s)
}

func (n Network) apply(link netlink.Link, s settings) error {
	address := &netlink.Addr{IPNet: netipx.PrefixIPNet(s.address), ValidLft: int(s.lifetime.Seconds()), PreferedLft: int(s.lifetime.Seconds())}
	address.IP = s.address.Addr().AsSlice()
	if s.address.Addr().Is6() {
		address.Flags = unix.IFA_F_NODAD
	}
	if err := removeAddresses(link, address); err != nil {
		return err
	}
	if err := netlink.AddrReplace(link, address); err != nil {
		return fmt.Errorf("setting the address %s: %w", s.address, err)
	}
	for _, route := range s.routes {
		route.LinkIndex = link.Attrs().Index
		if route.Gw == nil {
			route.Scope = netlink.SCOPE_LINK
		} else if route.Gw.To4() != nil && !address.Contains(route.Gw) {
			route.SetFlag(netlink.FLAG_ONLINK)
		}
		if err := netlink.RouteReplace(&route); err != nil {
			return fmt.Errorf("adding the route through %s: %w", route.Gw, err)
		}
	}
	var resolver strings.Builder
	for _, server := range s.nameservers {
		fmt.Fprintln(&resolver, "nameserver", server)
	}
	if len(s.search) > 0 {
		fmt.Fprintln(&resolver, "search", strings.Join(s.search, " "))
	}
	return os.WriteFile(n.ResolvConf, []byte(resolver.String()), 0o644)
}

// removeAddresses spares keep, which may be nil, and IPv6's link-local address.
func removeAddresses(link netlink.Link, keep *netlink.Addr) error {
	addresses, err := netlink.AddrList(link, netlink.FAMILY_ALL)
	if err != nil {
		return err
	}
	addresses = slices.DeleteFunc(addresses, func(a netlink.Addr) bool {
		return a.IP.To4() == nil && a.IP.IsLinkLocalUnicast() || keep != nil && a.Equal(*keep)
	})
	for _, address := range addresses {
		if err := netlink.AddrDel(link, &address); err != nil {
			return err
		}
	}
	if keep != nil {
		return nil
	}
	// IPv4's routes go with the last address, but IPv6's stay.
	routes, err := netlink.RouteList(link, netlink.FAMILY_V6)
	for _, route := range routes {
		if route.Gw != nil {
			_ = netlink.RouteDel(&route)
		}
	}
	return err
}
