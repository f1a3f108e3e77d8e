package podnet

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster/muster/internal/protocol"
)

// layout is how one node reaches the others. Every node derives the same answers from its own plan,
// so the two ends of a path agree without talking to each other.
type layout struct {
	*protocol.Node

	// underlay is the IP family that carries the tunnels.
	underlay family
	paths    []path
	// strangers share neither a segment nor the underlay's family with this node.
	strangers []string
}

// path leads to one block of another node, or to a gateway in another segment, whose block is its address.
type path struct {
	peer      protocol.Peer
	block     netip.Prefix
	tunnelled bool
}

func newLayout(node *protocol.Node) layout {
	l := layout{Node: node, underlay: underlayOf(node)}
	for _, peer := range node.Peers {
		if peer.Name == node.Self.Name {
			continue
		}
		if peer.IsGateway() {
			l.paths = append(l.paths, l.pathsToGateway(peer)...)
		}
		for _, block := range peer.PodCIDRs {
			switch {
			case shareSegment(node.Self, peer, familyOf(block.Addr())):
				l.paths = append(l.paths, path{peer: peer, block: block})
			case l.underlay.address(peer).IsValid():
				l.paths = append(l.paths, path{peer: peer, block: block, tunnelled: true})
			default:
				l.strangers = append(l.strangers, peer.Name)
			}
		}
	}
	return l
}

// pathsToGateway are for the answers of pods, which the site's routers would drop.
func (l layout) pathsToGateway(gateway protocol.Peer) (paths []path) {
	for _, block := range l.Self.PodCIDRs {
		f := familyOf(block.Addr())
		if address := f.address(gateway); address.IsValid() && !shareSegment(l.Self, gateway, f) && l.underlay.address(gateway).IsValid() {
			paths = append(paths, path{peer: gateway, block: single(address), tunnelled: true})
		}
	}
	return paths
}

func underlayOf(node *protocol.Node) family {
	for _, f := range families {
		lacks := func(p protocol.Peer) bool { return !f.address(p).IsValid() }
		if !lacks(node.Self) && !slices.ContainsFunc(node.Peers, lacks) {
			return f
		}
	}
	return familyOf(node.Self.Address())
}

func shareSegment(a, b protocol.Peer, f family) bool {
	ours, theirs := f.pick(a.Addresses), f.pick(b.Addresses)
	return ours.Contains(theirs.Addr()) && theirs.Contains(ours.Addr())
}

func (l layout) hasTunnels() bool {
	return slices.ContainsFunc(l.paths, func(p path) bool { return p.tunnelled })
}

// tunnelOverhead is taken off the pods' MTU even while no tunnel exists: a running pod's MTU
// cannot change when the cluster grows into a second segment.
func (l layout) tunnelOverhead() int {
	if l.underlay == ipv4 {
		return 50
	}
	return 70
}

func (l layout) unreachablePeers() error {
	if len(l.strangers) == 0 {
		return nil
	}
	return fmt.Errorf("no way to the pods of %s: give all of the cluster's hosts an address of the same IP family",
		strings.Join(slices.Compact(l.strangers), ", "))
}

// networkID differs between clusters, so that a stray packet of one is never unwrapped by another.
func (l layout) networkID() int {
	sum := sha256.Sum256([]byte(l.ClusterUID))
	return max(1, int(sum[0])<<16|int(sum[1])<<8|int(sum[2]))
}

// macOf returns the locally administered address that a node gives one of its links.
func macOf(node, link string) net.HardwareAddr {
	sum := sha256.Sum256([]byte(node + "/" + link))
	sum[0] = sum[0]&^1 | 2
	return sum[:6]
}

// gatewayOf returns a node's own address in its block.
func gatewayOf(block netip.Prefix) netip.Addr { return block.Masked().Addr().Next() }

// tunnelHop is the next hop of a tunnelled path. It only selects a permanent neighbour entry.
// IPv6 insists that a next hop be on the link, hence a link-local address.
func (p path) tunnelHop() netip.Addr {
	if p.block.Addr().Is4() && p.peer.IsGateway() {
		return p.block.Addr()
	}
	if p.block.Addr().Is4() {
		return gatewayOf(p.block)
	}
	hop := [16]byte{0xfe, 0x80}
	copy(hop[10:], macOf(p.peer.Name, Tunnel))
	return netip.AddrFrom16(hop)
}
