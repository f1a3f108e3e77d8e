package addressing

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"go4.org/netipx"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/ipam"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/text"
)

// ForServices answers a cluster's wishes. It grants and releases, and frees nothing: that takes the hosts' word.
// The caller must put the result in the same transaction, and keeps its Serial.
func ForServices(tx *store.Tx, cluster *api.Cluster, allocation *record.Allocation, wishes []protocol.Wish) (record.ServiceAddresses, error) {
	g := &granter{request: newRequest(tx, cluster, allocation), held: slices.Clone(allocation.Addresses.Held)}
	g.elsewhere = record.AddressesUsed(tx, cluster.Namespace) - len(g.held)
	g.permitted, g.unheard, g.peered = sync.OnceValue(g.permittedPools), sync.OnceValue(func() bool { return len(record.Unheard(tx)) > 0 }), map[ipam.Family]bool{}
	for i, held := range g.held {
		g.held[i].Released = held.Released || !slices.ContainsFunc(wishes, func(w protocol.Wish) bool {
			return w.UID == held.UID && slices.ContainsFunc(w.Families, func(f protocol.FamilyWish) bool { return f.IPv6 == held.Address.Is6() })
		})
	}
	next := record.ServiceAddresses{Serial: allocation.Addresses.Serial}
	for _, wish := range wishes {
		if why := g.meet(wish); why != "" && len(next.Refused) < protocol.MaxRefusals {
			next.Refused = append(next.Refused, record.RefusedWish{UID: wish.UID, Wish: wish.Digest(), Why: why})
		}
	}
	if len(g.held) > 0 {
		next.Held = slices.SortedFunc(slices.Values(g.held), func(a, b record.ServiceAddress) int { return a.Address.Compare(b.Address) })
	}
	for _, cursor := range g.moved {
		if err := record.Cursors.Put(tx, cursor); err != nil {
			return next, err
		}
	}
	return next, nil
}

// granter is one call of ForServices.
type granter struct {
	*request
	held []record.ServiceAddress
	// elsewhere counts the addresses of the namespace's other clusters.
	elsewhere int
	// permitted, unheard and peered are worked out once, however many wishes there are.
	permitted func() []ipam.Pool
	unheard   func() bool
	peered    map[ipam.Family]bool
}

// meet gives a Service all that it must have, or changes nothing and says why.
func (g *granter) meet(wish protocol.Wish) (refusal string) {
	before := slices.Clone(g.held)
	var drawn []netip.Addr
	for _, family := range wish.Families {
		ofService := func(held record.ServiceAddress) bool {
			return held.UID == wish.UID && held.Address.Is6() == family.IPv6
		}
		fits := func(held record.ServiceAddress) bool { return ofService(held) && g.suits(held.Address, wish, family) }
		kept := slices.IndexFunc(g.held, func(held record.ServiceAddress) bool { return fits(held) && !held.Released })
		if kept < 0 {
			// One that the same Service has released has had no other owner.
			kept = slices.IndexFunc(g.held, fits)
		}
		if kept < 0 {
			address, why := g.choose(wish, family)
			if why != "" && !family.Optional {
				g.held = before
				return why
			} else if why == "" {
				if address != family.Named && address != family.Had {
					drawn = append(drawn, address)
				}
				kept, g.held = len(g.held), append(g.held, record.ServiceAddress{Address: address, BGP: g.isRouted(address), UID: wish.UID, Service: wish.Service})
			}
		}
		for i, held := range g.held {
			if ofService(held) {
				g.held[i].Released = i != kept
			}
		}
	}
	for _, address := range drawn {
		cursor := g.cursor(api.UseEndpoints)
		cursor.Last = advance(cursor.Last, single(address))
	}
	return ""
}

func single(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

func (g *granter) suits(address netip.Addr, wish protocol.Wish, family protocol.FamilyWish) bool {
	return cmp.Or(family.Named, address) == address &&
		(wish.Pool == "" || slices.ContainsFunc(Pools(g.view), func(pool ipam.Pool) bool { return pool.Name == wish.Pool && pool.Offered.Contains(address) }))
}

// choose returns a free address. Its refusals are read inside the cluster, so they name no other tenant and no host but the cluster's own.
func (g *granter) choose(wish protocol.Wish, wanted protocol.FamilyWish) (address netip.Addr, refusal string) {
	family := map[bool]ipam.Family{false: ipam.IPv4, true: ipam.IPv6}[wanted.IPv6]
	pools := slices.DeleteFunc(poolsFor(slices.Clone(g.permitted()), api.UseEndpoints, family), func(pool ipam.Pool) bool { return wish.Pool != "" && pool.Name != wish.Pool })
	switch {
	case len(pools) == 0 && wish.Pool != "":
		return address, fmt.Sprintf("%q is no %s Pool with use: endpoints that the cluster may draw from. Name another, or have an administrator run `muster get pools` to list them", wish.Pool, family)
	case len(pools) == 0:
		return address, fmt.Sprintf("the cluster may draw from no %s Pool with use: endpoints. Have an administrator add one", family)
	case g.beyondLimit() != "":
		return address, g.beyondLimit()
	case g.unheard():
		return address, "the site was restored from a backup, and hosts that have not reported since may be using any free address. Have an administrator run `muster restore review`"
	}
	places := g.places(pools, family)
	if wanted.Named.IsValid() && ipam.FamilyOf(wanted.Named) != family {
		return address, fmt.Sprintf("%s is no %s address. Name another, or none", wanted.Named, family)
	} else if wanted.Named.IsValid() {
		return wanted.Named, g.objectTo(wanted.Named, pools, places)
	}
	if wanted.Had.IsValid() && g.objectTo(wanted.Had, pools, places) == "" {
		return wanted.Had, ""
	}
	if wanted.Had.IsValid() {
		for _, held := range record.HeldRanges(g.view, netipx.IPRangeFrom(wanted.Had, wanted.Had)) {
			if held.Allocation.Cluster == g.draft.Cluster && held.Allocation.Name != g.draft.Name {
				return address, fmt.Sprintf("%s, which it had, comes free once every host of the deleted cluster of this name is wiped. Wait for that, or name another", wanted.Had)
			}
		}
	}
	for _, place := range places {
		if address := g.nextEndpoint(place.pools, place.within, g.own()...); address.IsValid() {
			return address, ""
		}
	}
	return address, fmt.Sprintf("Pool %s has no free %s address that the cluster's nodes can announce: one in their subnet, or one that goes by BGP where they have a peer. "+
		"Delete a Service, or have an administrator add a range%s", poolNames(pools), family, g.awaited())
}

func (g *granter) beyondLimit() string {
	if len(g.held) >= api.MaxClusterAddresses {
		return fmt.Sprintf("the cluster holds %d addresses, which is the most that one can. Delete a Service, or put several behind an Ingress%s", len(g.held), g.awaited())
	}
	if g.tenant == nil {
		return ""
	}
	if limit := int(ptr.Deref(g.tenant.Spec.MaxAddresses, api.DefaultMaxAddresses)); g.elsewhere+len(g.held) >= limit {
		return fmt.Sprintf("Tenant %q may have %d addresses for Services, and has no more. Delete a Service, or have an administrator raise its maxAddresses%s", g.tenant.Name, limit, g.awaited())
	}
	return ""
}

func (g *granter) awaited() string {
	if slices.ContainsFunc(g.held, func(held record.ServiceAddress) bool { return held.Released }) {
		return ". Released addresses count until every host has confirmed that; see " + g.describeCommand()
	}
	return ""
}

func (g *granter) describeCommand() string {
	return "`muster describe cluster " + text.Ref(store.KeyOf(g.cluster)) + "`"
}

// place is where some Pools' addresses can be announced.
type place struct {
	pools  []ipam.Pool
	within netipx.IPRange
}

// places returns the best first: BGP, which outlives a rack, and then the nodes' subnets by their number of workers.
func (g *granter) places(pools []ipam.Pool, family ipam.Family) (places []place) {
	those := func(bgp bool) []ipam.Pool {
		return slices.DeleteFunc(slices.Clone(pools), func(pool ipam.Pool) bool { return pool.BGP != bgp })
	}
	nodes := slices.DeleteFunc(slices.Clone(g.draft.Claims), func(c record.Claim) bool { return !c.IsNode() || !c.IsStaying() })
	if routed := those(true); len(routed) > 0 && g.hasPeer(family, nodes) {
		places = append(places, place{routed, anywhere(family)})
	}
	weights := map[netip.Prefix]int{}
	for _, node := range nodes {
		if own := family.Pick(node.Addresses); own.IsValid() && node.IsControlPlane() {
			weights[own.Masked()]++
		} else if own.IsValid() {
			weights[own.Masked()] += 10
		}
	}
	for _, subnet := range slices.SortedFunc(maps.Keys(weights), func(a, b netip.Prefix) int { return cmp.Or(weights[b]-weights[a], a.Compare(b)) }) {
		places = append(places, place{those(false), usableIn(subnet)})
	}
	return places
}

func (g *granter) hasPeer(family ipam.Family, nodes []record.Claim) bool {
	if _, known := g.peered[family]; !known {
		routers := record.RoutersOf(g.view)
		g.peered[family] = slices.ContainsFunc(nodes, func(node record.Claim) bool { return routers.Reach(g.view, node, family == ipam.IPv6) })
	}
	return g.peered[family]
}

// own is what the cluster has that the store's spans may not show.
func (g *granter) own() []netip.Prefix {
	prefixes := record.Prefixes(slices.Concat(g.draft.Pods, g.draft.Services))
	for _, held := range g.held {
		prefixes = append(prefixes, single(held.Address))
	}
	return prefixes
}

// objectTo says why a Service cannot have one address, or returns "". What lies outside its Pools is not looked at, so that names cannot map the site.
func (g *granter) objectTo(address netip.Addr, pools []ipam.Pool, places []place) string {
	const other = "Name another, or none"
	offers := func(pool ipam.Pool) bool { return pool.Offered.Contains(address) }
	if !slices.ContainsFunc(pools, offers) {
		var ranges []string
		for _, pool := range pools {
			for _, r := range pool.Offered.Ranges() {
				if r.From().Is4() == address.Is4() {
					ranges = append(ranges, ipam.Format(r))
				}
			}
		}
		return fmt.Sprintf("%s is not among the addresses that the cluster may draw from (%s). %s", address, text.List(ranges), other)
	}
	if i := slices.IndexFunc(g.held, func(held record.ServiceAddress) bool { return held.Address == address }); i >= 0 && g.held[i].Released {
		return fmt.Sprintf("%s was Service %s's, and comes free once every host has confirmed its release; see %s", address, g.held[i].Service, g.describeCommand())
	} else if i >= 0 {
		return fmt.Sprintf("%s belongs to Service %s. %s", address, g.held[i].Service, other)
	}
	if !slices.ContainsFunc(places, func(p place) bool { return p.within.Contains(address) && slices.ContainsFunc(p.pools, offers) }) {
		if g.isRouted(address) {
			return fmt.Sprintf("%s goes by BGP, and no node has a peer of its IP family. Have an administrator add one to the SiteConfig's spec.bgp. Or %s", address, strings.ToLower(other))
		}
		return fmt.Sprintf("%s is no usable address of any node's subnet. %s", address, other)
	}
	if g.nextEndpoint(pools, netipx.IPRangeFrom(address, address), g.own()...) != address {
		return fmt.Sprintf("%s is in use. %s", address, other)
	}
	return ""
}
