package announcer

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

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

// duty takes whether the host's gateway forwards, and the nodes that do not answer.
func (c Config) duty(cluster *tenant.State, forwards bool, silent map[string]bool) duty {
	d := duty{contests: map[netip.Addr]contest{}, watched: map[string]netip.Addr{}}
	// The last host that can serve an address never leaves it to others, so one that drains watches those.
	yields := func(able []protocol.Peer, drains func(protocol.Peer) bool) (yields bool) {
		if !drains(c.Self) {
			return false
		}
		for _, peer := range able {
			if !drains(peer) {
				c.watch(peer, d.watched)
				yields = yields || !silent[peer.Name]
			}
		}
		return yields
	}
	front := slices.DeleteFunc(slices.Clone(c.Peers), func(p protocol.Peer) bool { return !slices.Contains(c.Candidates, p.Name) })
	if c.Routed && forwards && c.isAmong(front) && !yields(front, func(p protocol.Peer) bool { return slices.Contains(cluster.Cordoned, p.Name) }) {
		d.routes = append(d.routes, c.Floating)
	}
	for _, s := range c.served(cluster) {
		able, drains := c.able(s, cluster)
		if !c.isAmong(able) {
			continue
		}
		if !s.Local {
			c.watchBackends(s, d.watched)
		}
		switch yielding := yields(able, drains); {
		case s.BGP && !yielding:
			d.routes = append(d.routes, s.Address)
		case s.BGP:
		case s.Local && cluster.Stale:
			// The pods may have moved to nodes that do not know of this one. It makes itself known to all, and gives way.
			d.contests[s.Address] = contest{rank: rank(s.Address, c.Self), yielding: true, others: c.others(c.inSubnet(s.Address), s.Address)}
		default:
			d.contests[s.Address] = contest{rank: rank(s.Address, c.Self), yielding: yielding, others: c.others(able, s.Address)}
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
	peers, most := c.Peers, len(c.Peers)
	if !s.BGP {
		peers, most = c.inSubnet(s.Address), mostCandidates
	}
	for _, peer := range peers {
		if len(able) < most && !peer.IsGateway() && (!s.Local || serves[peer.Name]) && peer.AddressLike(s.Address).IsValid() && !slices.Contains(cluster.Excluded, peer.Name) {
			able = append(able, peer)
		}
	}
	return able, func(p protocol.Peer) bool {
		return p.Leaving || s.Local && !ready[p.Name] || slices.Contains(cluster.Cordoned, p.Name) || slices.Contains(cluster.Unready, p.Name)
	}
}

// inSubnet returns the nodes that are in an address's subnet, by rank.
func (c Config) inSubnet(address netip.Addr) []protocol.Peer {
	if nodes, known := c.ranked[address]; known {
		return nodes
	}
	nodes, ranks := []protocol.Peer{}, map[string]string{}
	for _, peer := range c.Peers {
		if !peer.IsGateway() && peer.AddressLike(address).Contains(address) {
			nodes, ranks[peer.Name] = append(nodes, peer), rank(address, peer)
		}
	}
	if slices.SortFunc(nodes, func(a, b protocol.Peer) int { return strings.Compare(ranks[a.Name], ranks[b.Name]) }); c.ranked != nil {
		c.ranked[address] = nodes
	}
	return nodes
}

// turn is how long the host keeps a BGP session whose settings have changed.
func (c Config) turn() time.Duration {
	place := slices.Index(c.Candidates, c.Self.Name)
	if place < 0 {
		place = slices.IndexFunc(c.Peers, func(p protocol.Peer) bool { return p.Name == c.Self.Name })
	}
	return time.Duration(place%4) * 5 * time.Second
}

func (c Config) isAmong(peers []protocol.Peer) bool {
	return slices.ContainsFunc(peers, func(p protocol.Peer) bool { return p.Name == c.Self.Name })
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

func (c Config) watchBackends(s served, watched map[string]netip.Addr) {
	for _, port := range s.Ports {
		for _, endpoint := range port.Endpoints {
			if i, found := slices.BinarySearchFunc(c.Peers, endpoint.Node, func(p protocol.Peer, name string) int { return strings.Compare(p.Name, name) }); found {
				c.watch(c.Peers[i], watched)
			}
		}
	}
}

func (c Config) watch(peer protocol.Peer, watched map[string]netip.Addr) {
	if address := peer.AddressLike(c.Self.Address()); address.IsValid() && peer.Name != c.Self.Name {
		watched[peer.Name] = address.Addr()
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
