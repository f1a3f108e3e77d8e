package addressing

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/ipam"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// A cluster that is brought back after its deletion gets its former ranges and address wherever it could pin them.
// Its own pins come first.

// mayHave reports whether the cluster could pin a range.
func (r *request) mayHave(p purpose, prefix netip.Prefix) bool {
	trial := *r
	trial.faults = nil
	trial.checkPin(p, prefix)
	return len(trial.faults) == 0 && !slices.ContainsFunc(record.ReportedRanges(r.view), prefix.Overlaps)
}

// formerRange returns the zero Range if the cluster is to get one like any other.
func (r *request) formerRange(p purpose, family ipam.Family) record.Range {
	ranges := r.former.Pods
	if p.use == api.UseServices {
		ranges = r.former.Services
	}
	i := slices.IndexFunc(ranges, func(held record.Range) bool { return ipam.FamilyOf(held.Prefix.Addr()) == family })
	switch {
	case i < 0:
		return record.Range{}
	case ranges[i].Private && p.use == api.UsePods && r.neededIn(ranges[i].Prefix) != "":
		return record.Range{}
	case ranges[i].Private || r.mayHave(p, ranges[i].Prefix):
		return ranges[i]
	case p.use == api.UseServices:
		// The snapshot's Services cannot move. Their addresses never leave the cluster, so it can do without the site's claim.
		return record.Range{Prefix: ranges[i].Prefix, Private: true}
	}
	return record.Range{}
}

// checkFormerServices refuses pins that the snapshot's Services do not fit.
func (r *request) checkFormerServices() {
	if was := record.Prefixes(r.former.Services); len(was) > 0 && !slices.Equal(was, record.Prefixes(r.draft.Services)) {
		r.refuse("the Services of its snapshot are in %v. Leave out %s", was, forServices.field)
	}
}

// FormerFloating returns the floating address that a cluster which is being brought back can have again, if any.
func FormerFloating(view store.View, cluster *api.Cluster) netip.Addr {
	return newRequest(view, cluster, &record.Allocation{}).formerFloating()
}

func (r *request) formerFloating() netip.Addr {
	address, endpoint := r.former.Floating, r.network.Endpoint
	wanted := slices.Contains([]api.EndpointMode{"", api.EndpointFloating}, endpoint.Mode) && (endpoint.Address == "" || endpoint.Address == address.String())
	if address.IsValid() && wanted && r.mayHave(purpose{use: api.UseEndpoints}, netip.PrefixFrom(address, address.BitLen())) {
		return address
	}
	return netip.Addr{}
}

// Taken describes what a cluster that is being brought back cannot have again, as things stand.
func Taken(view store.View, cluster *api.Cluster) (notes []string) {
	r := newRequest(view, cluster, &record.Allocation{})
	note := func(noun string, what fmt.Stringer, pinned bool, otherwise string) {
		if pinned {
			otherwise = "the cluster waits until that is free, or its spec no longer pins it"
		}
		notes = append(notes, fmt.Sprintf("its %s %s is not free, so %s", noun, what, otherwise))
	}
	if r.former.Floating.IsValid() && !r.formerFloating().IsValid() {
		note("address", r.former.Floating, r.network.Endpoint.Address != "", "it gets another")
	}
	for _, pods := range r.former.Pods {
		if !pods.Private && !r.mayHave(forPods, pods.Prefix) {
			note(forPods.noun, pods.Prefix, len(r.network.PodCIDRs) > 0, "it gets another")
		}
	}
	for _, services := range r.former.Services {
		r.pods = siteWide(r.formerRange(forPods, ipam.FamilyOf(services.Prefix.Addr())))
		if !services.Private && !r.mayHave(forServices, services.Prefix) {
			note(forServices.noun, services.Prefix, len(r.network.ServiceCIDRs) > 0, "it keeps that for use inside the cluster only")
		}
	}
	return notes
}

// Changes describes how the addresses of a cluster that was brought back differ from its former ones.
func Changes(former record.Former, now *record.Allocation) (changes []string) {
	switch {
	case former.Floating != now.Floating && now.Floating.IsValid():
		changes = append(changes, "its address is now "+now.Floating.String())
	case now.Mode == api.EndpointHosts && (former.Mode != now.Mode || slices.ContainsFunc(former.Front, func(host string) bool { return now.ClaimOn(host) == nil })):
		changes = append(changes, "its addresses are now those of other hosts")
	}
	if !slices.Equal(record.Prefixes(former.Pods), record.Prefixes(now.Pods)) {
		changes = append(changes, fmt.Sprintf("its pods are now in %v", record.Prefixes(now.Pods)))
	}
	if !slices.Equal(former.Services, now.Services) {
		changes = append(changes, fmt.Sprintf("its Services stay in %v, which is no longer its own across the site", record.Prefixes(now.Services)))
	}
	return changes
}
