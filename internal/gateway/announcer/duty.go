package announcer

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster/muster/internal/gateway/tenant"
	"github.com/muster/muster/internal/protocol"
)

// mostCandidates stand for one address that goes by ARP or NDP, however large the cluster.
const mostCandidates = 7

// duty is a host's part in announcing.
type duty struct {
	// routes go by BGP.
	routes   []netip.Addr
	contests map[netip.Addr]contest
	// watched are the other nodes that the host may send connections to.
	watched map[string]netip.Addr
}

// contest is an election that the host stands in.
type contest struct {
	rank     string
	yielding bool
	others   []netip.Addr
}

// duty takes whether the host's gateway forwards.
func (c Config) duty(cluster *tenant.State, forwards bool) duty {
	d := duty{contests: map[netip.Addr]contest{}, watched: map[string]netip.Addr{}}
	front := slices.DeleteFunc(slices.Clone(c.Peers), func(p protocol.Peer) bool { return !slices.Contains(c.Candidates, p.Name) })
	if c.Routed && forwards && c.isAmong(front) && !c.yields(front, func(p protocol.Peer) bool { return slices.Contains(cluster.Cordoned, p.Name) }) {
		d.routes = append(d.routes, c.Floating)
	}
	for _, s := range c.served(cluster) {
		able, drains := c.able(s, cluster)
		if !s.BGP {
			ranks := map[string]string{}
			for _, peer := range able {
				ranks[peer.Name] = rank(s.Address, peer)
			}
			slices.SortFunc(able, func(a, b protocol.Peer) int { return strings.Compare(ranks[a.Name], ranks[b.Name]) })
			able = able[:min(len(able), mostCandidates)]
		}
		if !c.isAmong(able) {
			continue
		}
		if !s.Local {
			c.watch(s, d.watched)
		}
		if yielding := c.yields(able, drains); !s.BGP {
			d.contests[s.Address] = contest{rank: rank(s.Address, c.Self), yielding: yielding, others: c.others(able, s.Address)}
		} else if !yielding {
			d.routes = append(d.routes, s.Address)
		}
	}
	return d
}

// able returns the nodes that could serve an address, and which of those should rather not.
func (c Config) able(s served, cluster *tenant.State) (able []protocol.Peer, drains func(protocol.Peer) bool) {
	vantage, serves, ready := tenant.Vantage{Own: s.Address}, map[string]bool{}, map[string]bool{}
	for _, port := range s.Ports {
		for _, endpoint := range vantage.InFamily(slices.Concat(port.Endpoints, port.Ending)) {
			serves[endpoint.Node] = true
			ready[endpoint.Node] = ready[endpoint.Node] || !slices.Contains(port.Ending, endpoint)
		}
	}
	for _, peer := range c.Peers {
		own := peer.AddressLike(s.Address)
		if !peer.IsGateway() && own.IsValid() && (s.BGP || own.Contains(s.Address)) && (!s.Local || serves[peer.Name]) && !slices.Contains(cluster.Excluded, peer.Name) {
			able = append(able, peer)
		}
	}
	return able, func(p protocol.Peer) bool {
		return p.Leaving || s.Local && !ready[p.Name] || slices.Contains(cluster.Cordoned, p.Name) || slices.Contains(cluster.Unready, p.Name)
	}
}

func (c Config) isAmong(peers []protocol.Peer) bool {
	return slices.ContainsFunc(peers, func(p protocol.Peer) bool { return p.Name == c.Self.Name })
}

// yields reports whether the host should leave an address to the others. The last that can serve it never does.
func (c Config) yields(able []protocol.Peer, drains func(protocol.Peer) bool) bool {
	return drains(c.Self) && slices.ContainsFunc(able, func(p protocol.Peer) bool { return p.Name != c.Self.Name && !drains(p) })
}

// others returns the addresses, in the family of like, of all peers but this host.
func (c Config) others(peers []protocol.Peer, like netip.Addr) (addresses []netip.Addr) {
	for _, peer := range peers {
		if address := peer.AddressLike(like); address.IsValid() && peer.Name != c.Self.Name {
			addresses = append(addresses, address.Addr())
		}
	}
	return addresses
}

func (c Config) watch(s served, watched map[string]netip.Addr) {
	for _, port := range s.Ports {
		for _, endpoint := range port.Endpoints {
			i, found := slices.BinarySearchFunc(c.Peers, endpoint.Node, func(p protocol.Peer, name string) int { return strings.Compare(p.Name, name) })
			if found && endpoint.Node != c.Self.Name && c.Peers[i].AddressLike(c.Self.Address()).IsValid() {
				watched[endpoint.Node] = c.Peers[i].AddressLike(c.Self.Address()).Addr()
			}
		}
	}
}

// rank puts workers before the control plane, and within each spreads the addresses over the nodes.
func rank(address netip.Addr, node protocol.Peer) string {
	tier := 0
	if node.IsControlPlane() {
		tier = 1
	}
	return fmt.Sprintf("%d%.6x", tier, sha256.Sum256(fmt.Append(nil, address, node.Name)))
}
