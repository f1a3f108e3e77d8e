package addressing

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/ipam"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// A host sends all that is for its cluster's ranges to pods and Services, and so loses whatever else lies there.

func mustParse(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

// RangesOf returns a cluster's pod and Service ranges.
func RangesOf(allocation *record.Allocation) []netip.Prefix {
	return record.Prefixes(slices.Concat(allocation.Pods, allocation.Services))
}

// neededBy returns the managers, routers and resolvers that the hosts which stay know of.
func neededBy(view store.View, allocation *record.Allocation) (needed []record.Equipment) {
	for _, claim := range allocation.Claims {
		if host := record.Hosts.Get(view, claim.Host); host != nil && claim.IsStaying() {
			// A host's other addresses may be what its last cluster has left.
			needed = append(needed, slices.DeleteFunc(record.EquipmentOf(host), func(e record.Equipment) bool { return e.What == record.Machine || e.What == record.BMC })...)
		}
	}
	return needed
}

// neededIn describes an address in a range that the cluster's hosts have or need, or returns "".
func (r *request) neededIn(within netip.Prefix) string {
	needed := slices.Concat(record.ManagerAddresses(r.view), neededBy(r.view, r.draft))
	for _, claim := range r.draft.Claims {
		for _, own := range claim.Addresses {
			needed = append(needed, record.Equipment{Address: own.Addr(), What: record.Machine})
		}
	}
	if endpoint, err := netip.ParseAddr(r.network.Endpoint.Address); err == nil {
		needed = append(needed, record.Equipment{Address: endpoint, What: "its endpoint"})
	}
	if i := slices.IndexFunc(needed, func(e record.Equipment) bool { return within.Contains(e.Address) }); i >= 0 {
		return fmt.Sprintf("%s (%s)", needed[i].What, needed[i].Address)
	}
	return ""
}

// defaultRange returns the usual range unless the cluster needs an address there. Then it prefers a spare one that nothing
// else on the site touches, so that any host can join later.
func (r *request) defaultRange(p purpose, family ipam.Family, other netip.Prefix) netip.Prefix {
	usual := family.Pick(p.defaults)
	covered := r.neededIn(usual)
	if covered == "" {
		return usual
	}
	var spares []netip.Prefix
	for _, within := range p.spare {
		for at := within.Addr(); within.Contains(at) && ipam.FamilyOf(at) == family; {
			spare := netip.PrefixFrom(at, usual.Bits())
			spares, at = append(spares, spare), netipx.PrefixLastIP(spare).Next()
		}
	}
	for _, choosy := range []bool{true, false} {
		for _, spare := range spares {
			if !spare.Overlaps(other) && (!choosy || r.isUntouched(spare)) && r.neededIn(spare) == "" {
				return spare
			}
		}
	}
	r.refuse("the default %s %s contains the address of %s, and no spare one is clear. %s", p.noun, usual, covered, r.otherRange(p))
	return usual
}

func (r *request) isUntouched(spare netip.Prefix) bool {
	within := netipx.RangeOfPrefix(spare)
	return r.machinesIn(within) == "" && len(record.HeldRanges(r.view, within)) == 0 &&
		!slices.ContainsFunc(Pools(r.view), func(pool ipam.Pool) bool {
			return pool.Offered.OverlapsPrefix(spare) || pool.Excluded.OverlapsPrefix(spare)
		}) &&
		!slices.ContainsFunc(r.draft.Claims, func(claim record.Claim) bool { return slices.ContainsFunc(claim.Addresses, spare.Overlaps) })
}

// checkNewHosts refuses hosts that the ranges would cut off. Placement passes those over, unless the ranges are a snapshot's.
func (r *request) checkNewHosts() {
	held, ranges := record.Allocations.Get(r.view, r.draft.Name), RangesOf(r.draft)
	for _, claim := range r.draft.Claims {
		host := record.Hosts.Get(r.view, claim.Host)
		if host == nil || held != nil && held.ClaimOn(claim.Host) != nil {
			continue
		}
		if what, address, in := host.Status.CutOffBy(ranges); what != "" {
			r.refuse("the range %s would cut host %s off from %s (%s). Select other hosts, or %s", in, claim.Host, what, address,
				r.advice("cordon it", "have an administrator cordon it"))
			return
		}
	}
}

// Covered says which address that a cluster's hosts need has come to lie in one of its ranges, or returns "".
func Covered(view store.View, allocation *record.Allocation, cluster *api.Cluster) string {
	ranges := RangesOf(allocation)
	firstOf := func(all []record.Equipment) string {
		for _, needed := range all {
			if i := slices.IndexFunc(ranges, func(r netip.Prefix) bool { return r.Contains(needed.Address) }); i >= 0 {
				return fmt.Sprintf("%s covers the address of %s (%s)", ranges[i], needed.What, needed.Address)
			}
		}
		return ""
	}
	// A Member changes with every cluster that it is given.
	found := cmp.Or(store.Ask(view, func(view store.View) string { return firstOf(record.ManagerAddresses(view)) }), firstOf(neededBy(view, allocation)))
	if found == "" {
		return ""
	}
	return fmt.Sprintf("the cluster's range %s, which its hosts therefore cannot reach. A range never changes: have an administrator give that machine "+
		"another address, or move the workloads to a new cluster with `muster export %s -n %s`", found, cluster.Name, cluster.Namespace)
}
