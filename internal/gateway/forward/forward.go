// Package forward has the kernel lead a gateway's ports to their backends. Rules decide about a connection's first
// packet only, and the kernel remembers the rest, so replacing them all disturbs no connection.
package forward

import (
	"net/netip"
	"slices"

	"github.com/muster/muster/api"
)

// The nftables tables of the gateway and of Services' own addresses.
const (
	TableName         = "muster-gateway"
	ServicesTableName = "muster-services"
)

// Rules are all that one host forwards.
type Rules struct {
	Doors []Door
	// Services is set if the doors are Services' own addresses. Those serve only clients from outside:
	// the host itself and the pods, whose ranges are Inside, are left to kube-proxy.
	Services bool
	Inside   []netip.Prefix
	// Site are the clients that a Port with SiteOnly admits.
	Site []netip.Prefix
	// Masquerade leaves the address that backends see to the host's routes, which a tenant's own CNI has made.
	Masquerade bool
	// Dead are former backends whose hosts have gone silent. Their clients should not wait for them.
	Dead []netip.AddrPort
}

func (r Rules) tableName() string {
	if r.Services {
		return ServicesTableName
	}
	return TableName
}

// mark is the bit on connections that the rules have translated.
func (r Rules) mark() uint32 {
	if r.Services {
		return 0x800
	}
	return 0x1000
}

// Door is an address that clients dial.
type Door struct {
	Address netip.Addr
	// Own is the host's address of the same family, at which backends see every client. If it is not Address, that
	// is a floating address, and ports that are not forwarded are refused.
	Own netip.Addr
	// Direct doors lead only to pods on this host, which see the client's own address.
	Direct bool
	// Ports may overlap; the first counts.
	Ports []Port
}

// Port is a port, or a run of them, and where it leads.
type Port struct {
	Protocol api.Protocol
	From, To uint16
	SiteOnly bool
	// Sources, unless nil, are the only clients admitted.
	Sources []netip.Prefix
	// Backends are of the Door's family. With SamePort their ports are 0. Without any, clients are refused.
	Backends []netip.AddrPort
	// SamePort keeps the port that the client dialled. A host port or node port on this very host goes first.
	SamePort bool
	// Sticky sends all of one client's connections to the same backend.
	Sticky bool
}

// Flow is a connection as the kernel tracks it.
type Flow struct {
	Protocol         api.Protocol
	Client           netip.Addr
	Dialled, Backend netip.AddrPort
	// Forwarded is true if these rules chose the backend.
	Forwarded bool
	// Opening is true for a TCP connection that the backend has not answered yet.
	Opening bool
}

// Stale reports whether the rules no longer allow a flow. An open TCP connection may finish with a backend that has
// been taken out. Any other flow would stay with it for as long as the client keeps trying.
func (r Rules) Stale(flow Flow) bool {
	door, port := r.find(flow.Protocol, flow.Dialled)
	switch {
	case port == nil:
		return flow.Forwarded
	case !flow.Forwarded:
		// It began before the port was forwarded.
		return flow.Protocol == api.UDP && flow.Backend == flow.Dialled && !port.staysAt(door)
	case flow.Client != door.Own && flow.Client != door.Address && !r.admits(port, flow.Client):
		return true
	case slices.Contains(r.Dead, flow.Backend):
		return true
	case port.SamePort:
		flow.Backend = netip.AddrPortFrom(flow.Backend.Addr(), 0)
	}
	return (flow.Protocol == api.UDP || flow.Opening) && !slices.Contains(port.Backends, flow.Backend)
}

func (r Rules) find(protocol api.Protocol, dialled netip.AddrPort) (Door, *Port) {
	for _, door := range r.Doors {
		for i, port := range door.Ports {
			if door.Address == dialled.Addr() && port.Protocol == protocol && port.From <= dialled.Port() && dialled.Port() <= port.To {
				return door, &door.Ports[i]
			}
		}
	}
	return Door{}, nil
}

func (r Rules) admits(port *Port, client netip.Addr) bool {
	holds := func(prefix netip.Prefix) bool { return prefix.Contains(client) }
	return (!port.SiteOnly || slices.ContainsFunc(r.Site, holds)) && (port.Sources == nil || slices.ContainsFunc(port.Sources, holds))
}

// staysAt reports whether the client has dialled a backend itself. Passing it on could go round in circles.
func (p Port) staysAt(door Door) bool {
	return p.SamePort && slices.Contains(p.Backends, netip.AddrPortFrom(door.Address, 0))
}
