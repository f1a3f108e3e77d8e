package addressing

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/ipam"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// purpose is what differs between pod ranges and Service ranges.
type purpose struct {
	use api.PoolUse
	// noun and field name it in messages.
	noun, field string
	// defaults are private: every cluster without a pin or a Pool has them, unless its hosts need an address there.
	defaults []netip.Prefix
	// spare is where those move to.
	spare []netip.Prefix
}

var (
	forPods = purpose{
		use: api.UsePods, noun: "pod range", field: "spec.network.podCIDRs",
		defaults: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("fd6d:7573:7467::/48")},
		spare:    mustParse("10.248.0.0/13", "172.24.0.0/13", "100.96.0.0/11", "fd6d:7573:7470::/44"),
	}
	forServices = purpose{
		use: api.UseServices, noun: "Service range", field: "spec.network.serviceCIDRs",
		defaults: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16"), netip.MustParsePrefix("fd6d:7573:7466::/112")},
		spare:    mustParse("10.96.0.0/13", "172.20.0.0/14", "100.80.0.0/12", "fd6d:7573:7464::/108"),
	}
)

// Pools reads the site's Pools, in the order of their names.
func Pools(view store.View) []ipam.Pool {
	var pools []ipam.Pool
	for pool := range record.Pools.All(view) {
		pools = append(pools, ipam.ReadPool(pool))
	}
	return pools
}

// permittedPools are those that the cluster's Tenant may draw from.
func (r *request) permittedPools() []ipam.Pool {
	names := record.LimitsOf(r.view, r.cluster.Namespace).Pools
	return slices.DeleteFunc(Pools(r.view), func(pool ipam.Pool) bool { return len(names) > 0 && !slices.Contains(names, pool.Name) })
}

func (r *request) chooseRanges() {
	pools := r.permittedPools()
	pinnedPods, pinnedServices := r.readPins(forPods, r.network.PodCIDRs), r.readPins(forServices, r.network.ServiceCIDRs)
	if len(r.faults) > 0 {
		return
	}
	for _, family := range r.families(pools, pinnedPods, pinnedServices) {
		// What cannot move is settled first, so that cuts can avoid it.
		pods := r.fixedRange(forPods, family, pinnedPods, pools, cmp.Or(family.Pick(pinnedServices), family.Pick(record.Prefixes(r.former.Services))))
		r.pods = siteWide(pods)
		services := r.fixedRange(forServices, family, pinnedServices, pools, pods.Prefix)
		if !pods.Prefix.IsValid() {
			pods.Prefix = r.cut(forPods, family, pools, services.Prefix)
		}
		if !services.Prefix.IsValid() {
			services.Prefix = r.cut(forServices, family, pools, pods.Prefix)
		}
		if services.Prefix.Overlaps(pods.Prefix) && services.Prefix.Bits() <= pods.Prefix.Bits() {
			r.refuse("the Service range %s covers the whole pod range %s. Move one of them with %s or %s",
				services.Prefix, pods.Prefix, forServices.field, forPods.field)
		}
		r.draft.Pods, r.draft.Services = append(r.draft.Pods, pods), append(r.draft.Services, services)
	}
	r.checkFormerServices()
}

// fixedRange returns the pinned, the former or the default range, or the zero Range if it is to be cut from a Pool.
// other is the cluster's other range, if that is known.
func (r *request) fixedRange(p purpose, family ipam.Family, pins []netip.Prefix, pools []ipam.Pool, other netip.Prefix) record.Range {
	if pin := family.Pick(pins); pin.IsValid() {
		r.checkPin(p, pin)
		return record.Range{Prefix: pin}
	}
	if former := r.formerRange(p, family); former.Prefix.IsValid() {
		return former
	}
	if len(poolsFor(pools, p.use, family)) > 0 {
		return record.Range{}
	}
	return record.Range{Prefix: r.defaultRange(p, family, other), Private: true}
}

// siteWide returns the invalid Prefix for a private range.
func siteWide(r record.Range) netip.Prefix {
	if r.Private {
		return netip.Prefix{}
	}
	return r.Prefix
}

// families decides the cluster's IP families and their order: by its pins, else by the Pools, else by what its hosts have.
func (r *request) families(pools []ipam.Pool, pinnedPods, pinnedServices []netip.Prefix) []ipam.Family {
	if families := askedFamilies(pools, slices.Concat(record.Prefixes(r.former.Services), pinnedPods, pinnedServices)); len(families) > 0 {
		return families
	}
	if len(r.hostsWithout(ipam.IPv4)) > 0 && len(r.hostsWithout(ipam.IPv6)) == 0 {
		return []ipam.Family{ipam.IPv6}
	}
	return []ipam.Family{ipam.IPv4}
}

// NeededFamilies returns the IP families that every host of a cluster must have; none if the hosts are to decide.
func NeededFamilies(view store.View, cluster *api.Cluster) []ipam.Family {
	if held := record.AllocationFor(view, cluster); held != nil {
		return askedFamilies(nil, record.Prefixes(held.Pods))
	}
	r := newRequest(view, cluster, &record.Allocation{})
	return askedFamilies(r.permittedPools(), slices.Concat(record.Prefixes(r.former.Services),
		r.readPins(forPods, r.network.PodCIDRs), r.readPins(forServices, r.network.ServiceCIDRs)))
}

func askedFamilies(pools []ipam.Pool, pins []netip.Prefix) []ipam.Family {
	var families []ipam.Family
	for _, pin := range pins {
		if family := ipam.FamilyOf(pin.Addr()); !slices.Contains(families, family) {
			families = append(families, family)
		}
	}
	if len(families) > 0 {
		return families
	}
	for _, family := range ipam.Families {
		if len(poolsFor(pools, api.UsePods, family))+len(poolsFor(pools, api.UseServices, family)) > 0 {
			families = append(families, family)
		}
	}
	return families
}

func poolsFor(pools []ipam.Pool, use api.PoolUse, family ipam.Family) []ipam.Pool {
	return slices.DeleteFunc(slices.Clone(pools), func(pool ipam.Pool) bool { return pool.Use != use || !pool.Has(family) })
}
