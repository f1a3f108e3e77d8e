//go:build linux

package linux

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

type linkAddress struct {
	netip.Prefix
	link int
}

// Addresses implements hostos.OS.
func (h *Host) Addresses(want netip.Addr) ([]netip.Prefix, error) {
	h.wanted.Store(want)
	all, err := stableAddresses()
	if err != nil {
		return nil, err
	}
	main, err := h.mainAddress(all, want)
	if err != nil {
		return nil, err
	}
	addresses := []netip.Prefix{main.Prefix}
	for _, other := range all {
		if other.link == main.link && other.Addr().Is4() != main.Addr().Is4() {
			return append(addresses, other.Prefix), nil
		}
	}
	return addresses, nil
}

func (h *Host) mainAddress(all []linkAddress, want netip.Addr) (linkAddress, error) {
	pick := func(fits func(linkAddress) bool, otherwise error) (linkAddress, error) {
		if i := slices.IndexFunc(all, fits); i >= 0 {
			return all[i], nil
		}
		return linkAddress{}, otherwise
	}
	switch {
	case want.IsValid():
		return pick(func(a linkAddress) bool { return a.Addr() == want }, fmt.Errorf("no interface has the address %s", want))
	case h.NodeCIDR.IsValid():
		return pick(func(a linkAddress) bool { return h.NodeCIDR.Contains(a.Addr()) }, fmt.Errorf("no interface has an address in %s", h.NodeCIDR))
	}
	unclear := errors.New("the host has no address on the way to a manager or to its default router")
	for _, route := range append(h.routesToManagers(), defaultRoutes()...) {
		source, _ := netip.AddrFromSlice(route.Src)
		if found, err := pick(func(a linkAddress) bool { return a.Addr() == source.Unmap() }, unclear); err == nil {
			return found, nil
		}
		if found, err := pick(func(a linkAddress) bool { return a.link == route.LinkIndex }, unclear); err == nil {
			return found, nil
		}
	}
	return linkAddress{}, unclear
}

// stableAddresses returns, IPv4 first, the addresses that a node could be known by.
func stableAddresses() ([]linkAddress, error) {
	const passing = unix.IFA_F_DEPRECATED | unix.IFA_F_DADFAILED
	var all []linkAddress
	for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
		found, err := netlink.AddrList(nil, family)
		if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
			return nil, fmt.Errorf("listing the host's addresses: %w", err)
		}
		for _, address := range found {
			prefix, err := netip.ParsePrefix(address.IPNet.String())
			temporary := family == netlink.FAMILY_V6 && address.Flags&unix.IFA_F_TEMPORARY != 0
			if err == nil && prefix.Addr().IsGlobalUnicast() && address.Scope == unix.RT_SCOPE_UNIVERSE && address.Flags&passing == 0 && !temporary {
				all = append(all, linkAddress{Prefix: prefix, link: address.LinkIndex})
			}
		}
	}
	return all, nil
}

func (h *Host) routesToManagers() []netlink.Route {
	for address := range h.managerAddresses(context.Background()) {
		if routes, err := netlink.RouteGet(address.AsSlice()); err == nil {
			return routes
		}
	}
	return nil
}

// managerAddresses resolves the managers one by one, and leaves out loopback addresses.
func (h *Host) managerAddresses(ctx context.Context) iter.Seq[netip.Addr] {
	return func(yield func(netip.Addr) bool) {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		for _, manager := range h.Managers {
			parsed, err := url.Parse(manager)
			if err != nil || parsed.Host == "" {
				if parsed, err = url.Parse("https://" + manager); err != nil {
					continue
				}
			}
			addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", parsed.Hostname())
			for _, address := range addresses {
				if !address.IsLoopback() && !yield(address.Unmap()) {
					return
				}
			}
		}
	}
}

func defaultRoutes() []netlink.Route {
	routes, _ := netlink.RouteList(nil, netlink.FAMILY_ALL)
	return slices.DeleteFunc(routes, func(route netlink.Route) bool { return !isDefault(route) })
}

func isDefault(route netlink.Route) bool {
	if route.Dst == nil {
		return true
	}
	length, _ := route.Dst.Mask.Size()
	return length == 0
}
