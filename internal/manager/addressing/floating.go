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
	usable := netipx.RangeOfPrefix(subnet)
	usable = netipx.IPRangeFrom(usable.From().Next(), usable.To().Prev())
	if pin, err := netip.ParseAddr(r.network.Endpoint.Address); err == nil {
		if usable.Contains(pin) {
			return pin
		}
		return netip.Addr{}
	}
	if former := r.formerFloating(); usable.Contains(former) {
		return former
	}
	family := ipam.FamilyOf(subnet.Addr())
	var offered netipx.IPSetBuilder
	for _, pool := range poolsFor(r.permittedPools(), api.UseEndpoints, family) {
		offered.AddSet(pool.Offered)
	}
	var within netipx.IPSetBuilder
	within.AddRange(usable)
	segment, _ := within.IPSet()
	offered.Intersect(segment)
	set, _ := offered.IPSet()
	var last netip.Prefix
	if cursor := record.Cursors.Get(r.view, string(api.UseEndpoints)); cursor != nil {
		last = family.Pick(cursor.Last)
	}
	next, _ := ipam.NewBlocks(subnet.Addr().BitLen(), set.Ranges()...).Next(last, holdings(r.view)...)
	return next.Addr()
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
func (r *request) frontHosts() (names []string, addresses [][]netip.Prefix) {
	for _, claim := range r.draft.Claims {
		if claim.IsStaying() && slices.Contains(r.cluster.Spec.FrontGroups(), claim.Group) {
			names, addresses = append(names, claim.Host), append(addresses, claim.Addresses)
		}
	}
	return names, addresses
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
	names, addresses := r.frontHosts()
	shared := SharedSubnets(addresses)
	// The address must be of a family that the cluster's pods have.
	for _, pods := range r.draft.Pods {
		if subnet := ipam.FamilyOf(pods.Prefix.Addr()).Pick(shared); subnet.IsValid() {
			if address := r.floatingIn(subnet); address.IsValid() {
				r.takeFloating(address)
				return
			}
		}
	}
	const otherwise = "or use the endpoint mode external or hosts"
	switch {
	case wanted == "":
		r.draft.Mode = api.EndpointHosts
	case len(shared) == 0:
		r.refuse("a floating address needs one subnet, but %s are on several, and no subnet has both enough hosts that fit and a free address. "+
			"Add gateways that share a subnet, loosen the spread, %s", text.List(names), otherwise)
	case r.network.Endpoint.Address != "":
		r.refuse("the floating address %s is not a usable address of the cluster's IP families in the subnet of %s, %s. Change %s, %s",
			r.network.Endpoint.Address, text.List(names), shared[0], addressField, otherwise)
	default:
		r.refuse("no endpoints Pool has a free address in %s, the subnet of %s. %s, %s", shared[0], text.List(names),
			r.advice("Add a range to a Pool with use: endpoints, pin "+addressField, "Have an administrator add a range to a Pool with use: endpoints"), otherwise)
	}
}

func (r *request) takeFloating(address netip.Addr) {
	single := netip.PrefixFrom(address, address.BitLen())
	if r.network.Endpoint.Address != "" {
		r.checkPin(purpose{use: api.UseEndpoints, noun: "floating address", field: addressField}, single)
	} else if address != r.former.Floating {
		cursor := r.cursor(api.UseEndpoints)
		cursor.Last = advance(cursor.Last, single)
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
		if claim.IsStaying() && slices.Contains(r.cluster.Spec.FrontGroups(), claim.Group) && !r.draft.CanForward(claim) {
			away = append(away, claim.Host)
		}
	}
	if len(away) > 0 {
		r.refuse("the floating address %s would fall to %s, outside its subnet. Keep at least one gateway", r.draft.Floating, text.List(away))
	}
}
