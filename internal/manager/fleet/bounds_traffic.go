package fleet

import (
	"net/netip"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

func boundTraffic(r *protocol.Report) {
	r.BGP = first(r.BGP, api.MaxHostPeers)
	for i, session := range r.BGP {
		r.BGP[i] = api.BGPSession{Peer: clip(session.Peer, 45), Established: session.Established, BFD: clip(session.BFD, 8), Cause: clip(session.Cause, 300)}
	}
	if r.Cluster == nil {
		return
	}
	for _, addOn := range []*protocol.AddOnReport{&r.Cluster.Metrics, &r.Cluster.Ingress, &r.Cluster.Manifests} {
		addOn.Program, addOn.Message = boundName(addOn.Program), boundText(addOn.Message)
		addOn.Addresses = first(slices.DeleteFunc(addOn.Addresses, func(a netip.Addr) bool { return !a.IsGlobalUnicast() || a.Zone() != "" }), 2)
		if !slices.Contains([]string{"", api.ReasonReady, api.ReasonRefused, protocol.ReasonGivenWay}, addOn.Reason) {
			addOn.Reason = api.ReasonProgressing
		}
	}
	if wishes := r.Cluster.Wishes; wishes != nil {
		wishes.Services = boundWishes(wishes.Services)
	}
}

// boundWishes leaves one Wish for each Service, and in that one entry for each IP family.
func boundWishes(wishes []protocol.Wish) (bounded []protocol.Wish) {
	seen := map[string]bool{}
	for _, wish := range first(wishes, protocol.MaxWishes) {
		wish.UID, wish.Service, wish.Pool = clip(wish.UID, 36), boundName(wish.Service), clip(wish.Pool, 253)
		wish.Families = slices.CompactFunc(first(wish.Families, 2), func(a, b protocol.FamilyWish) bool { return a.IPv6 == b.IPv6 })
		for i, family := range wish.Families {
			if wish.Families[i].Named = family.Named.WithZone(""); family.Had.Is6() != family.IPv6 || family.Had.Zone() != "" {
				wish.Families[i].Had = netip.Addr{}
			}
		}
		if !seen[wish.UID] {
			seen[wish.UID], bounded = true, append(bounded, wish)
		}
	}
	return bounded
}
