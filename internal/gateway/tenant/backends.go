package tenant

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Vantage is where a host stands, and what it knows of the others.
type Vantage struct {
	Node, Zone string
	// Own is its address in the family that it chooses backends for.
	Own netip.Addr
	// Silent are the nodes that do not answer it.
	Silent map[string]bool
}

// Choose returns the endpoints that a host sends a port's new connections to. Each preference yields where it would leave none.
func (v Vantage) Choose(service Service, port Port) []Endpoint {
	chosen := v.InFamily(port.Endpoints)
	narrow := func(keep func(Endpoint) bool) {
		if kept := only(chosen, keep); len(kept) > 0 {
			chosen = kept
		}
	}
	narrow(func(e Endpoint) bool { return !v.Silent[e.Node] })
	if service.Prefers == corev1.ServiceTrafficDistributionPreferSameNode {
		narrow(func(e Endpoint) bool { return e.Node == v.Node })
	}
	if service.Prefers != "" && v.Zone != "" {
		narrow(func(e Endpoint) bool { return e.Zone == v.Zone })
	}
	return chosen
}

// Local returns the host's own ready endpoints or, if it has none, its own that still serve while they end.
func (v Vantage) Local(port Port) []Endpoint {
	isOwn := func(e Endpoint) bool { return e.Node == v.Node }
	if ready := only(v.InFamily(port.Endpoints), isOwn); len(ready) > 0 {
		return ready
	}
	return only(v.InFamily(port.Ending), isOwn)
}

// InFamily returns the endpoints of the host's IP family.
func (v Vantage) InFamily(endpoints []Endpoint) []Endpoint {
	return only(endpoints, func(e Endpoint) bool { return e.Address.Addr().Is4() == v.Own.Is4() })
}

func only(endpoints []Endpoint, keep func(Endpoint) bool) []Endpoint {
	return slices.DeleteFunc(slices.Clone(endpoints), func(e Endpoint) bool { return !keep(e) })
}

// Addresses returns where endpoints are.
func Addresses(endpoints []Endpoint) (addresses []netip.AddrPort) {
	for _, endpoint := range endpoints {
		addresses = append(addresses, endpoint.Address)
	}
	return addresses
}
