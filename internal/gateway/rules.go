package gateway

import (
	"net/netip"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/gateway/forward"
	"github.com/muster/muster/internal/gateway/tenant"
	"github.com/muster/muster/internal/protocol"
)

// rules returns what the host forwards, given the API servers that should get connections.
func (c Config) rules(apiServers []netip.AddrPort, cluster *tenant.State) forward.Rules {
	rules := forward.Rules{Site: slices.Concat(c.Front.SiteRanges, c.Network.PodCIDRs), Masquerade: c.Network.OwnCNI && !c.Self.IsGateway()}
	for _, peer := range c.Peers {
		for _, address := range peer.Addresses {
			rules.Site = append(rules.Site, netip.PrefixFrom(address.Addr(), address.Addr().BitLen()))
		}
	}
	if floating := c.Front.Address; floating.IsValid() {
		d := door{c, cluster, addressLike(c.Self, floating).Addr()}
		ports := append([]forward.Port{single(api.TCP, c.Network.APIPort, c.Front.APIScope, apiServers)}, d.ports()...)
		rules.Doors = []forward.Door{{Address: floating, Own: d.own, Ports: ports}}
		return rules
	}
	for _, own := range c.Self.Addresses {
		if ports := (door{c, cluster, own.Addr()}).ports(); len(ports) > 0 {
			rules.Doors = append(rules.Doors, forward.Door{Address: own.Addr(), Own: own.Addr(), Ports: ports})
		}
	}
	return rules
}

// door works out the ports of one IP family.
type door struct {
	Config
	cluster *tenant.State
	own     netip.Addr
}

func single(transport api.Protocol, number uint16, scope api.Scope, backends []netip.AddrPort) forward.Port {
	return forward.Port{Protocol: transport, From: number, To: number, SiteOnly: scope == api.ScopeSite, Backends: backends}
}

func (d door) ports() (ports []forward.Port) {
	if jump := d.Front.Jump; jump != nil {
		ports = append(ports, single(api.TCP, jump.Port, api.ScopePublic, []netip.AddrPort{netip.AddrPortFrom(d.own, protocol.JumpPort)}))
	}
	for _, published := range d.Front.Published {
		ports = append(ports, single(published.Protocol, published.Number, published.Scope, d.backends(d.servicePort(published))))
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
				forwarded := single(port.Protocol, port.Number, api.ScopePublic, d.backends(port))
				forwarded.Sources, forwarded.Sticky = service.Sources, service.Sticky
				ports = append(ports, forwarded)
			}
		}
	}
	return ports
}

// backends are pods. Only where the tenant's own CNI gives this host no way to those, they are the pods' nodes.
func (d door) backends(port tenant.Port) (backends []netip.AddrPort) {
	if d.Network.OwnCNI && d.Self.IsGateway() {
		hasPod := func(peer protocol.Peer) bool {
			return port.NodePort != 0 && slices.ContainsFunc(port.Endpoints, func(e tenant.Endpoint) bool { return e.Node == peer.Name })
		}
		return withPort(d.addresses(d.own, hasPod), port.NodePort)
	}
	for _, endpoint := range port.Endpoints {
		if endpoint.Address.Addr().Is4() == d.own.Is4() {
			backends = append(backends, endpoint.Address)
		}
	}
	return backends
}

func (d door) portRange(r api.PortRange) (ports []forward.Port) {
	nodes := d.workers()
	// kube-proxy serves node ports at a node's own address only, which a connection to the floating one cannot be sent on to.
	if d.Front.Address.IsValid() && slices.Contains(nodes, d.own) {
		for _, service := range d.cluster.Services {
			for _, port := range service.Ports {
				if port.Protocol == r.Protocol && r.From <= int32(port.NodePort) && int32(port.NodePort) <= r.To {
					ports = append(ports, single(r.Protocol, port.NodePort, r.Scope, d.backends(port)))
				}
			}
		}
	}
	return append(ports, forward.Port{
		Protocol: r.Protocol, From: uint16(r.From), To: uint16(r.To), SiteOnly: r.Scope == api.ScopeSite, Backends: withPort(nodes, 0), SamePort: true,
	})
}

// workers returns the nodes that run pods, without those that are unwell or leaving unless all are.
func (d door) workers() []netip.Addr {
	works := func(p protocol.Peer) bool { return !p.IsControlPlane() && !p.IsGateway() }
	if !slices.ContainsFunc(d.Peers, works) {
		works = protocol.Peer.IsControlPlane
	}
	well := d.addresses(d.own, func(p protocol.Peer) bool {
		return works(p) && !p.Leaving && !slices.Contains(d.cluster.Unready, p.Name)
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
