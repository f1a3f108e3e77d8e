package podnet

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// links are the interfaces that routes lead over. The bridge and the tunnel are nil where there is none.
type links struct{ uplink, bridge, tunnel netlink.Link }

func linkWith(address netip.Addr) (netlink.Link, error) {
	all, err := dump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, familyOf(address).number) })
	if err != nil {
		return nil, fmt.Errorf("listing the host's addresses: %w", err)
	}
	for _, candidate := range all {
		if toAddr(candidate.IP) == address {
			return netlink.LinkByIndex(candidate.LinkIndex)
		}
	}
	return nil, fmt.Errorf("no interface has %s, the address by which the cluster knows this host", address)
}

// findLink returns nil if there is no such link.
func findLink(name string) (netlink.Link, error) {
	link, err := netlink.LinkByName(name)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return nil, nil
	}
	return link, err
}

func removeLink(name string) error {
	link, err := findLink(name)
	if link == nil {
		return err
	}
	return netlink.LinkDel(link)
}

func ensureBridge(l layout, mtu int) (netlink.Link, error) {
	var addresses []netip.Prefix
	for _, block := range l.Self.PodCIDRs {
		addresses = append(addresses, netip.PrefixFrom(gatewayOf(block), block.Bits()))
	}
	want := &netlink.Bridge{LinkAttrs: attributes(l, Bridge, mtu)}
	return ensureLink(want, addresses, func(have netlink.Link) bool { return have.Type() == want.Type() })
}

func attributes(l layout, name string, mtu int) netlink.LinkAttrs {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU, attrs.HardwareAddr = name, mtu, macOf(l.Self.Name, name)
	return attrs
}

// ensureLink makes want exist, up and with exactly these addresses. A link of that name that does not fit is replaced.
func ensureLink(want netlink.Link, addresses []netip.Prefix, fits func(netlink.Link) bool) (link netlink.Link, err error) {
	attrs := want.Attrs()
	defer func() {
		if err != nil {
			err = fmt.Errorf("setting up the link %s: %w", attrs.Name, err)
		}
	}()
	if link, err = findLink(attrs.Name); err != nil {
		return nil, err
	}
	if link == nil || !fits(link) {
		if err := errors.Join(removeLink(attrs.Name), netlink.LinkAdd(want)); err != nil {
			return nil, err
		}
		if link, err = netlink.LinkByName(attrs.Name); err != nil {
			return nil, err
		}
	}
	var errs []error
	if link.Attrs().MTU != attrs.MTU {
		errs = append(errs, netlink.LinkSetMTU(link, attrs.MTU))
	}
	if !bytes.Equal(link.Attrs().HardwareAddr, attrs.HardwareAddr) {
		errs = append(errs, netlink.LinkSetHardwareAddr(link, attrs.HardwareAddr))
	}
	if link.Attrs().Flags&net.FlagUp == 0 {
		errs = append(errs, netlink.LinkSetUp(link))
	}
	return link, errors.Join(append(errs, ensureAddresses(link, addresses))...)
}

func ensureAddresses(link netlink.Link, want []netip.Prefix) error {
	have, err := addressesOf(link)
	if err != nil {
		return err
	}
	have = slices.DeleteFunc(have, func(p netip.Prefix) bool { return p.Addr().Is6() && p.Addr().IsLinkLocalUnicast() })
	return converge(have, want,
		func(p netip.Prefix) error { return netlink.AddrDel(link, &netlink.Addr{IPNet: toIPNet(p)}) },
		func(p netip.Prefix) error {
			return netlink.AddrReplace(link, &netlink.Addr{IPNet: toIPNet(p), Flags: unix.IFA_F_NODAD})
		})
}

func addressesOf(link netlink.Link) ([]netip.Prefix, error) {
	all, err := dump(func() ([]netlink.Addr, error) { return netlink.AddrList(link, netlink.FAMILY_ALL) })
	prefixes := make([]netip.Prefix, len(all))
	for i, address := range all {
		prefixes[i] = toPrefix(address.IPNet)
	}
	return prefixes, err
}

func ensureDNSAddress(address netip.Addr) error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	have, err := addressesOf(loopback)
	if err != nil || slices.Contains(have, single(address)) {
		return err
	}
	// Every node has this address, so it must never be chosen as a source. In IPv4 the scope sees to that,
	// and in IPv6 a preferred lifetime of zero.
	want := &netlink.Addr{IPNet: toIPNet(single(address)), Scope: unix.RT_SCOPE_HOST}
	if address.Is6() {
		want.Flags, want.ValidLft = unix.IFA_F_NODAD, math.MaxUint32
	}
	if err := netlink.AddrReplace(loopback, want); err != nil {
		return fmt.Errorf("adding the pods' DNS address %s to lo: %w", address, err)
	}
	return nil
}
