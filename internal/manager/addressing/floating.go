package addressing

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/ipam"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

const addressField = "spec.network.endpoint.address"

// FloatingIn returns an address that a new cluster could hold in a subnet: the one that it pins, or the next free one
// of the Pools. It returns the invalid address if there is none, and claims nothing.
func FloatingIn(view store.View, cluster *api.Cluster, subnet netip.Prefix) netip.Addr {
	return newRequest(view, cluster, &record.Allocation{}).floatingIn(subnet)
}

func (r *request) floatingIn(subnet netip.Prefix) netip.Addr {
	usable := usableIn(subnet)
	if pin, err := netip.ParseAddr(r.network.Endpoint.Address); err == nil {
		if usable.Contains(pin) && !r.isRouted(pin) {
			return pin
		}
		return netip.Addr{}
	}
	if former := r.formerFloating(); usable.Contains(former) && !r.isRouted(former) {
		return former
	}
	return r.nextEndpoint(r.endpointPools(ipam.FamilyOf(subnet.Addr()), false), usable)
}

func usableIn(subnet netip.Prefix) netipx.IPRange {
	whole := netipx.RangeOfPrefix(subnet)
	return netipx.IPRangeFrom(whole.From().Next(), whole.To().Prev())
}

func anywhere(family ipam.Family) netipx.IPRange {
	if family == ipam.IPv4 {
		return netipx.RangeOfPrefix(netip.PrefixFrom(netip.IPv4Unspecified(), 0))
	}
	return netipx.RangeOfPrefix(netip.PrefixFrom(netip.IPv6Unspecified(), 0))
}

// endpointPools returns those that the cluster may draw from and that go by BGP, or those that do not.
func (r *request) endpointPools(family ipam.Family, bgp bool) []ipam.Pool {
	return slices.DeleteFunc(poolsFor(r.permittedPools(), api.UseEndpoints, family), func(pool ipam.Pool) bool { return pool.BGP != bgp })
}

func (r *request) isRouted(address netip.Addr) bool {
	return slices.ContainsFunc(Pools(r.view), func(pool ipam.Pool) bool { return pool.BGP && pool.Offered.Contains(address) })
}

// nextEndpoint returns the next free address of some Pools within a range, or the invalid one. It takes nothing.
func (r *request) nextEndpoint(pools []ipam.Pool, within netipx.IPRange, taken ...netip.Prefix) netip.Addr {
	if len(pools) == 0 || !within.IsValid() {
		return netip.Addr{}
	}
	var offered, bounds netipx.IPSetBuilder
	for _, pool := range pools {
		offered.AddSet(pool.Offered)
	}
	bounds.AddRange(within)
	inside, _ := bounds.IPSet()
	offered.Intersect(inside)
	for _, prefix := range taken {
		offered.RemovePrefix(prefix)
	}
	set, _ := offered.IPSet()
	var last netip.Prefix
	if cursor := record.Cursors.Get(r.view, string(api.UseEndpoints)); cursor != nil {
		last = ipam.FamilyOf(within.From()).Pick(cursor.Last)
	}
	next, _ := ipam.NewBlocks(within.From().BitLen(), set.Ranges()...).Next(last, holdings(r.view)...)
	return next.Addr()
}

// MayRoute reports whether a new cluster with these hosts in front would get an address that goes by BGP.
func MayRoute(view store.View, cluster *api.Cluster, front []record.Claim) bool {
	r := newRequest(view, cluster, &record.Allocation{})
	if pin, err := netip.ParseAddr(r.network.Endpoint.Address); err == nil {
		return r.isRouted(pin)
	}
	return slices.ContainsFunc(ipam.Families, func(family ipam.Family) bool { return r.routedFloating(family, front).IsValid() })
}

// routedFloating returns the invalid address unless every one of the hosts could announce what it returns.
func (r *request) routedFloating(family ipam.Family, front []record.Claim) netip.Addr {
	wanted, err := netip.ParseAddr(r.network.Endpoint.Address)
	if err != nil {
		wanted = r.formerFloating()
	}
	pools := r.endpointPools(family, true)
	switch {
	case wanted.IsValid() && (!r.isRouted(wanted) || ipam.FamilyOf(wanted) != family), !wanted.IsValid() && len(pools) == 0, len(r.unpeered(family, front)) > 0:
		return netip.Addr{}
	case wanted.IsValid():
		return wanted
	}
	return r.nextEndpoint(pools, anywhere(family))
}

// unpeered returns the hosts that have no router for a family.
func (r *request) unpeered(family ipam.Family, claims []record.Claim) (hosts []string) {
	routers := record.RoutersOf(r.view)
	for _, claim := range claims {
		if !routers.Reach(r.view, claim, family == ipam.IPv6) {
			hosts = append(hosts, claim.Host)
		}
	}
	return hosts
}

// SharedSubnets returns the subnets that all of some hosts are on. A host is given by its addresses.
func SharedSubnets(hosts [][]netip.Prefix) []netip.Prefix {
	if len(hosts) == 0 {
		return nil
	}
	var shared []netip.Prefix
	for _, address := range hosts[0] {
		elsewhere := func(other []netip.Prefix) bool {
			return !slices.ContainsFunc(other, func(a netip.Prefix) bool { return a.Masked() == address.Masked() })
		}
		if !slices.ContainsFunc(hosts, elsewhere) {
			shared = append(shared, address.Masked())
		}
	}
	return shared
}

// frontHosts are the hosts that may come to hold the floating address.
func (r *request) frontHosts() (claims []record.Claim, names []string, addresses [][]netip.Prefix) {
	for _, claim := range r.draft.Claims {
		if claim.IsStaying() && slices.Contains(r.cluster.InEffect().FrontGroups(), claim.Group) {
			claims, names, addresses = append(claims, claim), append(names, claim.Host), append(addresses, claim.Addresses)
		}
	}
	return claims, names, addresses
}

// chooseEndpoint settles the mode of a new cluster, and its floating address.
func (r *request) chooseEndpoint() {
	wanted := r.network.Endpoint.WantedMode()
	if wanted == api.EndpointExternal || wanted == api.EndpointHosts {
		r.draft.Mode = wanted
		return
	}
	if wanted == "" && r.former.Mode == api.EndpointHosts {
		r.draft.Mode = api.EndpointHosts
		return
	}
	front, names, addresses := r.frontHosts()
	shared := SharedSubnets(addresses)
	// The address must be of a family that the cluster's pods have.
	for _, pods := range r.draft.Pods {
		if address := r.routedFloating(ipam.FamilyOf(pods.Prefix.Addr()), front); address.IsValid() {
			r.takeFloating(address)
			r.draft.Routed = true
			return
		}
		if subnet := ipam.FamilyOf(pods.Prefix.Addr()).Pick(shared); subnet.IsValid() {
			if address := r.floatingIn(subnet); address.IsValid() {
				r.takeFloating(address)
				return
			}
		}
	}
	const otherwise = "or use the endpoint mode external or hosts"
	switch pin, _ := netip.ParseAddr(r.network.Endpoint.Address); {
	case wanted == "":
		r.draft.Mode = api.EndpointHosts
	case r.isRouted(pin):
		r.refuse("the floating address %s goes by BGP, so it must be of one of the cluster's IP families, and each of %s needs a peer of that family. "+
			"Have an administrator add those to the SiteConfig's spec.bgp, or change %s", pin, text.List(names), addressField)
	case len(shared) == 0:
		r.refuse("a floating address needs one subnet, but %s are on several, and no subnet has both enough hosts that fit and a free address. "+
			"Add gateways that share a subnet, loosen the spread, have a Pool announced by BGP, %s", text.List(names), otherwise)
	case r.network.Endpoint.Address != "":
		r.refuse("the floating address %s is not a usable address of the cluster's IP families in the subnet of %s, %s. Change %s, %s",
			r.network.Endpoint.Address, text.List(names), shared[0], addressField, otherwise)
	default:
		r.refuse("no endpoints Pool has a free address in %s, the subnet of %s. %s, %s", shared[0], text.List(names),
			r.advice("Add a range to a Pool with use: endpoints, pin "+addressField, "Have an administrator add a range to a Pool with use: endpoints"), otherwise)
	}
}

func (r *request) takeFloating(address netip.Addr) {
	if r.network.Endpoint.Address != "" {
		r.checkPin(purpose{use: api.UseEndpoints, noun: "floating address", field: addressField}, single(address))
	} else if address != r.former.Floating {
		cursor := r.cursor(api.UseEndpoints)
		cursor.Last = advance(cursor.Last, single(address))
	}
	for _, own := range slices.Concat(r.draft.Pods, r.draft.Services) {
		if own.Prefix.Contains(address) {
			r.refuse("the floating address %s lies in the cluster's own range %s. Move one of them", address, own.Prefix)
		}
	}
	r.draft.Mode, r.draft.Floating = api.EndpointFloating, address
}

// checkFront refuses a change that would leave the floating address to hosts that cannot hold it.
func (r *request) checkFront() {
	var away []string
	for _, claim := range r.draft.Claims {
		if claim.IsStaying() && slices.Contains(r.cluster.InEffect().FrontGroups(), claim.Group) && !r.draft.CanForward(claim) {
			away = append(away, claim.Host)
		}
	}
	if len(away) > 0 {
		r.refuse("the floating address %s would fall to %s, outside its subnet. Keep at least one gateway", r.draft.Floating, text.List(away))
	}
}
