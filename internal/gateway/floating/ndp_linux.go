package floating

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	solicitation  = 135
	advertisement = 136

	solicitedFlag = 0x40
	overrideFlag  = 0x20

	sourceHardwareOption = 1
	targetHardwareOption = 2
)

// ndp is an IPv6 segment.
type ndp struct {
	*net.IPConn
	link *net.Interface
}

func openNDP(link *net.Interface) (segment, error) {
	conn, err := net.ListenIP("ip6:ipv6-icmp", nil)
	if err != nil {
		return nil, err
	}
	raw, err := conn.SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) {
			// Neighbours ignore messages with any other hop limit.
			err = errors.Join(
				unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, 255),
				unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS, 255),
				unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_LOOP, 0),
				unix.BindToDevice(int(fd), link.Name))
		})
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &ndp{conn, link}, nil
}

func (n *ndp) announce(address netip.Addr) {
	n.send(netip.IPv6LinkLocalAllNodes(), advertisement, overrideFlag, address, targetHardwareOption)
}

// ask goes to the neighbour's multicast group, so that it never queues behind the kernel's own search for a dead host.
func (n *ndp) ask(neighbour netip.Addr) {
	group := [16]byte{0: 0xff, 1: 2, 11: 1, 12: 0xff}
	copy(group[13:], neighbour.AsSlice()[13:])
	n.send(netip.AddrFrom16(group), solicitation, 0, neighbour, sourceHardwareOption)
}

// send leaves the checksum to the kernel.
func (n *ndp) send(to netip.Addr, kind, flags byte, target netip.Addr, option byte) {
	packet := slices.Concat([]byte{kind, 0, 0, 0, flags, 0, 0, 0}, target.AsSlice(), []byte{option, 1}, n.link.HardwareAddr)
	_, _ = n.WriteToIP(packet, &net.IPAddr{IP: to.AsSlice(), Zone: strconv.Itoa(n.link.Index)})
}

func (n *ndp) answer() (netip.Addr, error) {
	for packet := make([]byte, 128); ; {
		length, _, err := n.ReadFromIP(packet)
		if err != nil {
			return netip.Addr{}, err
		}
		if length >= 24 && packet[0] == advertisement && packet[4]&solicitedFlag != 0 {
			return netip.AddrFrom16([16]byte(packet[8:])), nil
		}
	}
}
