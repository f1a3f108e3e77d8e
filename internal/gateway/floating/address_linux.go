package floating

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// lifetimeSeconds is how long the kernel keeps the address for a process that has hung or died.
const lifetimeSeconds = 3

// linkWith returns the index of the link that has an address, or 0.
func linkWith(address netip.Addr) (int, error) {
	all, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	for _, found := range all {
		if found.IP.Equal(address.AsSlice()) {
			return found.LinkIndex, nil
		}
	}
	return 0, err
}

// assignment is never the host's own: with a full-length prefix and no preferred lifetime, it is no route's source,
// and whatever looks for a host's addresses passes it over as deprecated.
func assignment(address netip.Addr) *netlink.Addr {
	a := &netlink.Addr{IPNet: &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(address.BitLen(), address.BitLen())}, ValidLft: lifetimeSeconds}
	if address.Is6() {
		a.Flags = unix.IFA_F_NODAD | unix.IFA_F_NOPREFIXROUTE
	}
	return a
}

func device(index int) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: index}}
}

func renew(address netip.Addr, link int) error {
	if err := netlink.AddrReplace(device(link), assignment(address)); err != nil {
		return fmt.Errorf("adding the floating address %s: %w", address, err)
	}
	return nil
}

// Release takes a floating address off the host, if it has it.
func Release(address netip.Addr) error {
	link, err := linkWith(address)
	if link != 0 {
		err = netlink.AddrDel(device(link), assignment(address))
	}
	if err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) {
		return fmt.Errorf("removing the floating address %s: %w", address, err)
	}
	return nil
}
