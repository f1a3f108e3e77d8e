package gateway

import (
	"net/netip"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/gateway/forward"
	"github.com/muster/muster/internal/gateway/tenant"
	"github.com/muster/muster/internal/protocol"
)

// rules returns what the host forwards, given the API servers that should get connections and the nodes that do not answer.
func (c Config) rules(apiServers []netip.AddrPort, cluster *tenant.State, silent map[string]bool) forward.Rules {
	rules := forward.Rules{Site: slices.Concat(c.Front.SiteRanges, c.Network.PodCIDRs), Masquerade: c.Network.OwnCNI && !c.Self.IsGateway()}
	for _, peer := range c.Peers {
		for _, address := range peer.Addresses {
			rules.Site = append(rules.Site, netip.PrefixFrom(address.Addr(), address.Addr().BitLen()))
		}
	}
	if floating := c.Front.Address; floating.IsValid() {
		d := door{c, cluster, c.Self.AddressLike(floating).Addr(), silent}
		dead := d.addresses(floating, func(p protocol.Peer) bool { return silent[p.Name] })
		if alive := slices.DeleteFunc(slices.Clone(apiServers), func(server netip.AddrPort) bool { return slices.Contains(dead, server.Addr()) }); len(alive) > 0 {
			apiServers = alive
		}
		ports := append([]forward.Port{single(api.TCP, c.Network.APIPort, c.Front.APIScope, apiServers)}, d.ports()...)
		rules.Doors = []forward.Door{{Address: floating, Own: d.own, Ports: ports}}
		return rules
	}
	for _, own := range c.Self.Addresses {
		if ports := (door{c, cluster, own.Addr(), silent}).ports(); len(ports) > 0 {
			rules.Doors = append(rules.Doors, forward.Door{Address: own.Addr(), Own: own.Addr(), Ports: ports})
		}
	}
	return rules
}

// watched returns the other nodes, if the rules can lead to any. An API server that is reached by ARP needs no more than its own checks.
func (c Config) watched(rules forward.Rules) map[string]netip.Addr {
	nodes := map[string]netip.Addr{}
	if len(rules.Doors) == 0 || c.Front.Address.IsValid() && !c.Front.Routed && len(rules.Doors[0].Ports) == 1 {
		return nodes
	}
	for _, peer := range c.Peers {
		if address := peer.AddressLike(c.Self.Address()); address.IsValid() && !peer.IsGateway() && peer.Name != c.Self.Name {
			nodes[peer.Name] = address.Addr()
		}
	}
	return nodes
}

// door works out the ports of one IP family.
type door struct {
	Config
	cluster *tenant.State
	own     netip.Addr
	silent  map[string]bool
}

func single(transport api.Protocol, number uint16, scope api.Scope, backends []netip.AddrPort) forward.Port {
	return forward.Port{Protocol: transport, From: number, To: number, SiteOnly: scope == api.ScopeSite, Backends: backends}
}

func (d door) ports() (ports []forward.Port) {
	if jump := d.Front.Jump; jump != nil {
		ports = append(ports, single(api.TCP, jump.Port, api.ScopePublic, []netip.AddrPort{netip.AddrPortFrom(d.own, protocol.JumpPort)}))
	}
	for _, published := range d.Front.Published {
		ports = append(ports, single(published.Protocol, published.Number, published.Scope, d.backends(tenant.Service{}, d.servicePort(published))))
	}
	ports = append(ports, d.balanced()...)
	if !slices.ContainsFunc(d.Network.PodCIDRs, func(pods netip.Prefix) bool { return pods.Addr().Is4() == d.own.Is4() }) {
		// The host routes nothing in this family.
		return ports
	}
	for _, r := range d.Front.Ranges {
		ports = append(ports, d.portRange(r)...)
	}
	return ports
}

func (d door) servicePort(published protocol.PublishedPort) tenant.Port {
	for _, service := range d.cluster.Services {
		if service.Namespace != published.Namespace || service.Name != published.Service {
			continue
		}
		for _, port := range service.Ports {
			if port.Name == published.ServicePort && port.Protocol == published.Protocol {
				return port
			}
		}
	}
	return tenant.Port{}
}

// balanced returns the ports of LoadBalancer Services. The plan may know of a taken port before the steward has withdrawn its grant.
func (d door) balanced() (ports []forward.Port) {
	seen := map[protocol.Port]bool{}
	for _, service := range d.cluster.Services {
		for _, port := range service.Ports {
			wanted := protocol.Port{Number: port.Number, Protocol: port.Protocol}
			if port.Granted && !seen[wanted] && d.Front.Taken(wanted, d.Network.APIPort) == "" {
				seen[wanted] = true
				forwarded := single(port.Protocol, port.Number, api.ScopePublic, d.backends(service, port))
				forwarded.Sources, forwarded.Sticky = service.Sources, service.Sticky
				ports = append(ports, forwarded)
			}
		}
	}
	return ports
}

// backends are pods. Only where the tenant's own CNI gives this host no way to those, they are the pods' nodes.
func (d door) backends(service tenant.Service, port tenant.Port) []netip.AddrPort {
	chosen := tenant.Vantage{Node: d.Self.Name, Zone: d.cluster.Zone, Own: d.own, Silent: d.silent}.Choose(service, port)
	if !d.Network.OwnCNI || !d.Self.IsGateway() {
		return tenant.Addresses(chosen)
	}
	hasPod := func(peer protocol.Peer) bool {
		return port.NodePort != 0 && slices.ContainsFunc(chosen, func(e tenant.Endpoint) bool { return e.Node == peer.Name })
	}
	return withPort(d.addresses(d.own, hasPod), port.NodePort)
}

func (d door) portRange(r api.PortRange) (ports []forward.Port) {
	nodes := d.workers()
	whole := forward.Port{
		Protocol: r.Protocol, From: uint16(r.From), To: uint16(r.To), SiteOnly: r.Scope == api.ScopeSite, Backends: withPort(nodes, 0), SamePort: true,
	}
	// kube-proxy serves node ports at a node's own address only, which a connection to the floating one cannot be sent on to.
	isWorker := d.Front.Address.IsValid() && slices.Contains(nodes, d.own)
	for _, service := range d.cluster.Services {
		for _, port := range service.Ports {
			if port.Protocol != r.Protocol || int32(port.NodePort) < r.From || r.To < int32(port.NodePort) {
				continue
			}
			one := whole
			if one.From, one.To = port.NodePort, port.NodePort; isWorker {
				one = single(r.Protocol, port.NodePort, r.Scope, d.backends(service, port))
			}
			// The nodes see this host's address and admit it, so the Service's own limits must hold here.
			if one.Sources = service.NodePortSources(); isWorker || one.Sources != nil {
				ports = append(ports, one)
			}
		}
	}
	return append(ports, whole)
}

// workers returns the nodes that run pods, without those that are unwell or leaving unless all are.
func (d door) workers() []netip.Addr {
	works := func(p protocol.Peer) bool { return !p.IsControlPlane() && !p.IsGateway() }
	if !slices.ContainsFunc(d.Peers, works) {
		works = protocol.Peer.IsControlPlane
	}
	well := d.addresses(d.own, func(p protocol.Peer) bool {
		return works(p) && !p.Leaving && !d.silent[p.Name] && !slices.Contains(d.cluster.Unready, p.Name)
	})
	if len(well) == 0 {
		return d.addresses(d.own, works)
	}
	return well
}

func withPort(addresses []netip.Addr, port uint16) (all []netip.AddrPort) {
	for _, address := range addresses {
		all = append(all, netip.AddrPortFrom(address, port))
	}
	return all
}
