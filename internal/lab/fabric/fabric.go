package fabric

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
)

const uplinkPort = "uplink"

// Fabric is a lab's network, which lasts as long as the process whose namespace it is in.
type Fabric struct {
	Layout
	PID int
}

// Uplink returns the name of the machine's link to the lab.
func (l Layout) Uplink() string { return fmt.Sprintf("muster%x", l.Subnet.Addr().AsSlice()[:3]) }

// Build makes the bridges and joins them to the caller's namespace. With wayOut, what is not for the lab goes there.
func (f Fabric) Build(wayOut bool) error {
	uplink := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: uplinkPort, PeerNamespace: netlink.NsPid(f.PID), PeerTxQLen: -1}
	uplink.Name, uplink.HardwareAddr = f.Uplink(), f.uplink().MAC()
	if err := netlink.LinkAdd(uplink); err != nil {
		return fmt.Errorf("adding link %s: %w", uplink.Name, err)
	}
	if err := inNamespace(f.PID, func() error { return f.buildRouter(wayOut) }); err != nil {
		return err
	}
	if err := configure(uplink.Name, f.uplink()); err != nil {
		return err
	}
	for segment := 1; segment < f.segments(); segment++ {
		if err := addRoutes(f.Router(segment).Addresses(), f.Router(0)); err != nil {
			return err
		}
	}
	return f.routeToAnnounced(f.uplink())
}

func (f Fabric) routeToAnnounced(from Port) error {
	if !f.Routed || from.Segment != 0 {
		return nil
	}
	return addRoutes(f.Routable(), f.Router(0))
}

func (f Fabric) buildRouter(wayOut bool) error {
	if err := prepareNamespace("ipv4/ip_forward=1", "ipv6/conf/all/forwarding=1", "ipv4/conf/all/send_redirects=0", "ipv4/conf/default/send_redirects=0",
		"ipv4/fib_multipath_hash_policy=1", "ipv6/fib_multipath_hash_policy=1"); err != nil {
		return err
	}
	for segment := range f.segments() {
		bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs(), MulticastSnooping: new(false)}
		bridge.Name, bridge.HardwareAddr = bridgeName(segment), f.Router(segment).MAC()
		if err := netlink.LinkAdd(bridge); err != nil {
			return fmt.Errorf("adding a bridge: %w", err)
		}
		if err := configure(bridge.Name, f.Router(segment)); err != nil {
			return err
		}
	}
	if err := attach(uplinkPort, 0); err != nil || !wayOut {
		return err
	}
	return addRoutes(everywhere[:1], f.uplink())
}

// Plug gives the namespace of a process an eth0 with the port's addresses and a default route.
func (f Fabric) Plug(name string, port Port, pid int) error {
	err := inNamespace(f.PID, func() error {
		cable := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: "eth0", PeerHardwareAddr: port.MAC(), PeerNamespace: netlink.NsPid(pid), PeerTxQLen: -1}
		cable.Name = name
		if err := netlink.LinkAdd(cable); err != nil {
			return fmt.Errorf("adding a link for %s: %w", name, err)
		}
		return attach(name, port.Segment)
	})
	if err != nil {
		return err
	}
	return inNamespace(pid, func() error {
		// A new namespace inherits the machine's IPv4 settings, and a fresh host does not forward.
		if err := prepareNamespace("ipv4/ip_forward=0"); err != nil {
			return err
		}
		if err := configure("eth0", port); err != nil {
			return err
		}
		return errors.Join(addRoutes(everywhere, f.Router(port.Segment)), f.routeToAnnounced(port))
	})
}

// Unplug removes a machine's link, if it has one.
func (f Fabric) Unplug(name string) error { return f.withLink(name, netlink.LinkDel) }

// Detach removes the link to the caller's machine at once; the kernel takes its time over a dead namespace.
func (f Fabric) Detach() error { return f.Unplug(uplinkPort) }

// Cut drops all that a machine sends or is sent. Its link keeps its carrier, so it is told nothing.
func (f Fabric) Cut(name string) error { return f.withLink(name, netlink.LinkSetNoMaster) }

// Heal undoes Cut.
func (f Fabric) Heal(name string, port Port) error {
	return inNamespace(f.PID, func() error { return attach(name, port.Segment) })
}

// IsCut reports whether a machine is cut off.
func (f Fabric) IsCut(name string) (cut bool) {
	_ = f.withLink(name, func(link netlink.Link) error {
		cut = link.Attrs().MasterIndex == 0
		return nil
	})
	return cut
}

func (f Fabric) withLink(name string, do func(netlink.Link) error) error {
	return inNamespace(f.PID, func() error {
		link, err := netlink.LinkByName(name)
		if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
			return nil
		} else if err != nil {
			return err
		}
		return ignore(do(link), errNoDevice)
	})
}

func bridgeName(segment int) string { return fmt.Sprint("segment", segment) }

var everywhere = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}
