package podnet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// ensureTunnel keeps the one VXLAN link that leads to all nodes in other segments, or returns nil if there are none.
// Nothing is learnt or flooded: the plan gives every neighbour.
func ensureTunnel(l layout, mtu int) (netlink.Link, error) {
	if !l.hasTunnels() {
		return nil, removeLink(Tunnel)
	}
	// With an address here, what the host sends or masquerades into the tunnel is answered through it.
	var addresses []netip.Prefix
	for _, block := range l.Self.PodCIDRs {
		addresses = append(addresses, single(gatewayOf(block)))
	}
	want := &netlink.Vxlan{
		LinkAttrs: attributes(l, Tunnel, mtu),
		VxlanId:   l.networkID(), SrcAddr: l.underlay.address(l.Self).AsSlice(), Port: VXLANPort, UDPCSum: true,
	}
	link, err := ensureLink(want, addresses, func(link netlink.Link) bool {
		have, ok := link.(*netlink.Vxlan)
		return ok && have.VxlanId == want.VxlanId && have.SrcAddr.Equal(want.SrcAddr) && have.Port == want.Port
	})
	if err != nil {
		return nil, err
	}
	var hops, ends []neighbour
	for _, path := range l.paths {
		if path.tunnelled {
			mac := [6]byte(macOf(path.peer.Name, Tunnel))
			hops = append(hops, neighbour{path.tunnelHop(), mac})
			ends = append(ends, neighbour{l.underlay.address(path.peer), mac})
		}
	}
	index := link.Attrs().Index
	return link, errors.Join(
		ensureNeighbours(netlink.Neigh{LinkIndex: index}, hops),
		ensureNeighbours(netlink.Neigh{LinkIndex: index, Family: unix.AF_BRIDGE, Flags: netlink.NTF_SELF}, ends),
	)
}

// neighbour ties a peer's tunnel link to a next hop, or to the host at which the tunnel ends.
type neighbour struct {
	address netip.Addr
	mac     [6]byte
}

func (n neighbour) String() string {
	return fmt.Sprintf("the neighbour %s at %s", n.address, net.HardwareAddr(n.mac[:]))
}

func ensureNeighbours(kind netlink.Neigh, want []neighbour) error {
	all, err := dump(func() ([]netlink.Neigh, error) { return netlink.NeighList(kind.LinkIndex, kind.Family) })
	if err != nil {
		return fmt.Errorf("listing the neighbours on %s: %w", Tunnel, err)
	}
	var have []neighbour
	for _, entry := range all {
		if entry.State&netlink.NUD_PERMANENT != 0 && len(entry.HardwareAddr) == 6 {
			have = append(have, neighbour{toAddr(entry.IP), [6]byte(entry.HardwareAddr)})
		}
	}
	entry := func(n neighbour) *netlink.Neigh {
		entry := kind
		entry.State, entry.IP, entry.HardwareAddr = netlink.NUD_PERMANENT, n.address.AsSlice(), n.mac[:]
		return &entry
	}
	return converge(have, want,
		func(n neighbour) error { return netlink.NeighDel(entry(n)) },
		func(n neighbour) error { return netlink.NeighSet(entry(n)) })
}
