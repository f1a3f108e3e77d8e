package fabric

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"runtime"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// errNoDevice is what a link gives that is going away with its namespace.
const errNoDevice = unix.ENODEV

// inNamespace runs do in the network namespace of a process.
func inNamespace(pid int, do func() error) error {
	target, err := netns.GetFromPid(pid)
	if err != nil {
		return fmt.Errorf("opening the network of process %d: %w", pid, err)
	}
	defer target.Close()
	runtime.LockOSThread()
	home, err := netns.Get()
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer home.Close()
	if err = netns.Set(target); err == nil {
		err = do()
	}
	if stuck := netns.Set(home); stuck != nil {
		return errors.Join(err, stuck) // the thread stays locked, and ends with its goroutine
	}
	runtime.UnlockOSThread()
	return err
}

// prepareNamespace brings loopback up and applies settings under /proc/sys/net.
func prepareNamespace(settings ...string) error {
	for _, setting := range append(settings, "ipv6/conf/default/accept_dad=0", "ipv6/conf/eth0/accept_dad=0") {
		name, value, _ := strings.Cut(setting, "=")
		if err := ignore(os.WriteFile("/proc/sys/net/"+name, []byte(value), 0), fs.ErrNotExist); err != nil {
			return err
		}
	}
	return netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}})
}

func attach(name string, segment int) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return fmt.Errorf("link %s: %w", name, err)
	}
	bridge, err := netlink.LinkByName(bridgeName(segment))
	if err != nil {
		return fmt.Errorf("link %s: %w", bridgeName(segment), err)
	}
	// With ARP on, the router would still answer on a port that has been cut from its bridge.
	return errors.Join(netlink.LinkSetARPOff(link), netlink.LinkSetMaster(link, bridge), netlink.LinkSetUp(link))
}

func configure(name string, port Port) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return fmt.Errorf("link %s: %w", name, err)
	}
	for _, address := range port.Addresses() {
		request := &netlink.Addr{IPNet: ipNet(address)}
		if address.Addr().Is6() {
			request.Flags = unix.IFA_F_NODAD
		}
		if err := netlink.AddrAdd(link, request); err != nil && !lacksIPv6(address, err) {
			return fmt.Errorf("giving %s the address %s: %w", name, address, err)
		}
	}
	return netlink.LinkSetUp(link)
}

// addRoutes routes an IPv4 destination, and then perhaps an IPv6 one, through a port.
func addRoutes(destinations []netip.Prefix, via Port) error {
	for family, destination := range destinations {
		route := &netlink.Route{Dst: ipNet(destination.Masked()), Gw: via.Addresses()[family].Addr().AsSlice()}
		if err := netlink.RouteAdd(route); err != nil && !lacksIPv6(destination, err) {
			return fmt.Errorf("adding a route to %s: %w", destination.Masked(), err)
		}
	}
	return nil
}

// lacksIPv6 recognises a machine with IPv6 switched off, where the lab makes do with IPv4.
func lacksIPv6(prefix netip.Prefix, err error) bool {
	return prefix.Addr().Is6() && ignore(err, unix.EACCES, unix.EOPNOTSUPP, unix.EAFNOSUPPORT, unix.EHOSTUNREACH) == nil
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

func ignore(err error, harmless ...error) error {
	for _, kind := range harmless {
		if errors.Is(err, kind) {
			return nil
		}
	}
	return err
}
