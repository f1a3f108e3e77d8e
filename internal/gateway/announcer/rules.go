package announcer

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/gateway/forward"
	"github.com/muster/muster/internal/gateway/tenant"
	"github.com/muster/muster/internal/network/nft"
	"github.com/muster/muster/internal/protocol"
)

// guardTableName is the nftables table that closes node ports.
const guardTableName = "muster-node-ports"

// served is an address of the plan, with the Service whose status has it.
type served struct {
	protocol.Announced
	tenant.Service
	// own is the host's address of the same family.
	own netip.Prefix
}

// served leaves out an address that no Service has, and one that a Service claims without the plan's word.
func (c Config) served(cluster *tenant.State) (all []served) {
	for _, announced := range c.Announce.Addresses {
		i := slices.IndexFunc(cluster.Services, func(s tenant.Service) bool { return slices.Contains(s.Addresses, announced.Address) })
		if own := c.Self.AddressLike(announced.Address); i >= 0 && own.IsValid() {
			all = append(all, served{announced, cluster.Services[i], own})
		}
	}
	return all
}

// rules has a door for every address, announced here or not, so that what has begun on this host may end here.
func (c Config) rules(cluster *tenant.State, silent map[string]bool) forward.Rules {
	rules := forward.Rules{Services: true, Inside: c.Network.PodCIDRs, Masquerade: c.Network.OwnCNI}
	for _, s := range c.served(cluster) {
		door := forward.Door{Address: s.Address, Own: s.own.Addr(), Direct: s.Local}
		vantage := tenant.Vantage{Node: c.Self.Name, Zone: cluster.Zone, Own: door.Own, Silent: silent}
		for _, port := range s.Ports {
			endpoints := vantage.Choose(s.Service, port)
			if s.Local {
				endpoints = vantage.Local(port)
			}
			door.Ports = append(door.Ports, forward.Port{
				Protocol: port.Protocol, From: port.Number, To: port.Number, Sources: s.Sources, Sticky: s.Sticky, Backends: tenant.Addresses(endpoints),
			})
		}
		rules.Doors = append(rules.Doors, door)
	}
	return rules
}

// guards returns the table that keeps from each node port whomever its Service, or the gateways' range, does not admit.
// It has no exception for established connections, so one that began before its rule ends with it.
func (c Config) guards(cluster *tenant.State) nft.Table {
	ports := nft.Chain{Name: "ports"}
	guard := func(transport api.Protocol, from, to int32, sources []netip.Prefix) {
		match := fmt.Sprintf("%s dport %d", strings.ToLower(string(transport)), from)
		if to != from {
			match += fmt.Sprint("-", to)
		}
		for _, ip := range families {
			if admitted := nft.Ranges(ip.pick(sources)); admitted != "" {
				ports.Add("%s %s saddr != %s drop", match, ip.name, admitted)
			} else {
				ports.Add("%s meta nfproto %s drop", match, ip.protocol)
			}
		}
	}
	for _, service := range cluster.Services {
		sources := service.NodePortSources()
		if sources == nil {
			continue
		}
		for _, port := range service.Ports {
			if port.NodePort != 0 {
				guard(port.Protocol, int32(port.NodePort), int32(port.NodePort), sources)
			}
		}
		for _, port := range service.SCTPNodePorts {
			guard("SCTP", int32(port), int32(port), sources)
		}
	}
	for _, r := range c.Announce.SitePorts {
		guard(r.Protocol, r.From, r.To, c.SiteRanges)
	}
	if len(ports.Rules) == 0 {
		return nft.Table{Name: guardTableName}
	}

	inside, doors := slices.Clone(c.Network.PodCIDRs), []netip.Prefix{}
	for _, peer := range c.Peers {
		for _, address := range peer.Addresses {
			inside = append(inside, single(address.Addr()))
		}
	}
	// These have guards of their own.
	for _, announced := range append(slices.Clip(c.Announce.Addresses), protocol.Announced{Address: c.Floating}) {
		if announced.Address.IsValid() {
			doors = append(doors, single(announced.Address))
		}
	}
	entrance := nft.Chain{Name: "entrance", Hook: "filter hook prerouting priority mangle + 10"}
	entrance.Add(`iif "lo" accept`)
	entrance.Add("ct direction reply accept")
	for _, ip := range families {
		if admitted := nft.Ranges(ip.pick(inside)); admitted != "" {
			entrance.Add("%s saddr %s accept", ip.name, admitted)
		}
		if others := nft.Ranges(ip.pick(doors)); others != "" {
			entrance.Add("%s daddr %s accept", ip.name, others)
		}
	}
	entrance.Add("fib daddr type local jump ports")
	return nft.Table{Name: guardTableName, Chains: []nft.Chain{ports, entrance}}
}

func single(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

// family has nftables' two names for an IP family.
type family struct{ name, protocol string }

var families = []family{{"ip", "ipv4"}, {"ip6", "ipv6"}}

func (f family) pick(prefixes []netip.Prefix) []netip.Prefix {
	return slices.DeleteFunc(slices.Clone(prefixes), func(p netip.Prefix) bool { return p.Addr().Is4() != (f.name == "ip") })
}
