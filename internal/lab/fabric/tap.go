package fabric

import (
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// A virtual machine has a second card, on a link of its own to the lab, by which it is reached even when it is cut off.
// Both ends have only a link-local address.
var (
	ServiceMAC     = net.HardwareAddr{0x02, 0x78, 0, 0, 0, 2}
	ServiceAddress = netip.MustParsePrefix("fe80::2/64")
	servicePeer    = netip.MustParsePrefix("fe80::1/64")
)

// ServiceLink returns the name of the lab's end of a virtual machine's second link.
func ServiceLink(name string) string { return name + "-service" }

// PlugTap makes a virtual machine's link. It has the machine's name, and is cut and healed like any machine's.
func (f Fabric) PlugTap(name string, port Port) error {
	return inNamespace(f.PID, func() error {
		if _, err := addTap(name); err != nil {
			return err
		}
		return attach(name, port.Segment)
	})
}

// PlugService makes a virtual machine's second link.
func (f Fabric) PlugService(name string) error {
	return inNamespace(f.PID, func() error {
		service, err := addTap(ServiceLink(name))
		if err != nil {
			return err
		}
		if err := netlink.AddrAdd(service, &netlink.Addr{IPNet: ipNet(servicePeer), Flags: unix.IFA_F_NODAD}); err != nil {
			return fmt.Errorf("giving %s an IPv6 address, without which the lab cannot reach a virtual machine: %w", ServiceLink(name), err)
		}
		return netlink.LinkSetUp(service)
	})
}

func addTap(name string) (netlink.Link, error) {
	tap := &netlink.Tuntap{LinkAttrs: netlink.NewLinkAttrs(), Mode: netlink.TUNTAP_MODE_TAP, Flags: netlink.TUNTAP_NO_PI}
	tap.Name = name
	if err := netlink.LinkAdd(tap); err != nil {
		return nil, fmt.Errorf("adding the tap %s: %w", name, err)
	}
	return tap, nil
}
