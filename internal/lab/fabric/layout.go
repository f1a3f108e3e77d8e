// Package fabric is a lab's network. Its bridges and its router live in a network namespace of their own, so the
// machine's firewall has no say in it, and one link joins it to the machine.
package fabric

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"net"
	"net/netip"
)

// The offsets of addresses in a segment.
const (
	routerOffset   = 1
	machineOffset  = 2
	managerOffset  = 3
	storeOffset    = 141 // between the hosts and the endpoints of the largest real lab
	doorOffset     = 10
	hostOffset     = 11
	endpointOffset = 200
	routableOffset = 192
)

// Layout gives every part of a lab its addresses. Segment 0 has the managers and the link to the machine. It has
// the hosts too unless the lab is routed, where rack N is segment N.
type Layout struct {
	Subnet netip.Prefix `json:"subnet"`
	// Hosts are made of namespaces. The VMs' numbers follow theirs, and the bare hosts come last.
	Hosts  int  `json:"hosts"`
	VMs    int  `json:"vms,omitempty"`
	Bare   int  `json:"bare,omitempty"`
	Racks  int  `json:"racks"`
	Routed bool `json:"routed,omitempty"`
}

// AllHosts returns the number of hosts of all kinds.
func (l Layout) AllHosts() int { return l.Hosts + l.VMs + l.Bare }

// Port is one interface on a segment.
type Port struct {
	Segment    int
	IPv4, IPv6 netip.Prefix
}

// MAC is the same at every boot, and differs wherever the address does.
func (p Port) MAC() net.HardwareAddr {
	return append(net.HardwareAddr{0x02, 0x77}, p.IPv4.Addr().AsSlice()...)
}

// Addresses returns the port's address in each family.
func (p Port) Addresses() []netip.Prefix { return []netip.Prefix{p.IPv4, p.IPv6} }

// Bits returns the longest prefix that the subnet may have.
func (l Layout) Bits() int { return l.segmentBits() - bits.Len(uint(l.segments()-1)) }

// Rack returns the rack of a host. Both count from 1.
func (l Layout) Rack(host int) int { return (host-1)%l.Racks + 1 }

// Host returns the port of a host.
func (l Layout) Host(host int) Port {
	if l.Routed {
		return l.port(l.Rack(host), hostOffset+(host-1)/l.Racks)
	}
	return l.port(0, hostOffset+host-1)
}

// Manager returns the port of a manager. They count from 1.
func (l Layout) Manager(number int) Port { return l.port(0, managerOffset+number-1) }

// Door returns the port of the front door.
func (l Layout) Door() Port { return l.port(0, doorOffset) }

// StoreMember returns the port of a member of a store that is not embedded.
func (l Layout) StoreMember(number int) Port { return l.port(0, storeOffset+number-1) }

// Router returns the port that is a segment's default route.
func (l Layout) Router(segment int) Port { return l.port(segment, routerOffset) }

// Endpoints returns ranges, as first-last, with one spare address for each host on that host's segment.
func (l Layout) Endpoints() []string {
	hosts := make([]int, l.segments())
	for host := 1; host <= l.AllHosts(); host++ {
		hosts[l.Host(host).Segment]++
	}
	var ranges []string
	for segment, count := range hosts {
		if count == 0 {
			continue
		}
		first := l.segmentSize() - 1 - count
		if hostOffset+count <= endpointOffset {
			first = min(first, endpointOffset)
		}
		ranges = append(ranges, fmt.Sprintf("%s-%s", l.port(segment, first).IPv4.Addr(), l.port(segment, first+count-1).IPv4.Addr()))
	}
	return ranges
}

// Routable returns, for a routed lab, ranges that hosts may announce by BGP. They lie in segment 0, whose machines reach them through the router.
func (l Layout) Routable() []netip.Prefix {
	port := l.port(0, routableOffset)
	v6 := port.IPv6.Masked().Addr().As16()
	v6[13] = 0xb
	return []netip.Prefix{netip.PrefixFrom(port.IPv4.Addr(), 27), netip.PrefixFrom(netip.AddrFrom16(v6), 112)}
}

func (l Layout) uplink() Port { return l.port(0, machineOffset) }

func (l Layout) segments() int {
	if l.Routed {
		return l.Racks + 1
	}
	return 1
}

func (l Layout) segmentBits() int {
	hosts := l.AllHosts()
	if l.Routed {
		hosts = (hosts + l.Racks - 1) / l.Racks
	}
	return min(24, 32-bits.Len(uint(hostOffset+2*hosts)))
}

func (l Layout) segmentSize() int { return 1 << (32 - l.segmentBits()) }

// port spells the IPv4 address out in the IPv6 one: 10.77.0.11 goes with fd77:10:77::11.
func (l Layout) port(segment, offset int) Port {
	base := binary.BigEndian.Uint32(l.Subnet.Addr().AsSlice()) + uint32(segment*l.segmentSize())
	network := binary.BigEndian.AppendUint32(nil, base)
	v4, _ := netip.AddrFromSlice(binary.BigEndian.AppendUint32(nil, base+uint32(offset)))
	v6 := netip.MustParseAddr(fmt.Sprintf("fd77:%d:%d:%d::%d:%d", network[0], network[1], network[2], offset/256, offset%256))
	return Port{Segment: segment, IPv4: netip.PrefixFrom(v4, l.segmentBits()), IPv6: netip.PrefixFrom(v6, 64)}
}
