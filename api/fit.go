package api

import "net/netip"

// The conditions of a Cluster that its site has changed around. Each is absent unless it is false.
const (
	// ClusterHostsMatch is false while a host no longer meets its group's selector or minimum.
	ClusterHostsMatch = "HostsMatch"
	// ClusterRangesClear is false while the pod or the Service range covers an address that the cluster's hosts need.
	ClusterRangesClear = "RangesClear"
)

const (
	// ReasonHostsMismatched means that a host stays in a group that would not choose it now.
	ReasonHostsMismatched = "HostsMismatched"
	// ReasonAddressCovered means that the cluster's hosts cannot reach a manager, a router or a resolver.
	ReasonAddressCovered = "AddressCovered"
	// ReasonBroken means that the cluster's programs run, and something inside the cluster keeps them from working.
	ReasonBroken = "Broken"
)

// CutOffBy returns an address that a host could not do without, and the one of a cluster's ranges that covers it.
// Both are invalid if there is none. One manager and one resolver outside the ranges are enough.
func (s *HostStatus) CutOffBy(ranges []netip.Prefix) (what string, address netip.Addr, in netip.Prefix) {
	for _, needs := range []struct {
		what      string
		addresses []string
		oneWillDo bool
	}{
		{"its own address", s.Addresses, false}, {"its router", s.Network.Routers, false},
		{"its manager", s.Network.Managers, true}, {"its resolver", s.Network.Resolvers, true},
	} {
		covered := 0
		for i := 0; i < len(needs.addresses) && len(ranges) > 0; i++ {
			at, err := netip.ParseAddr(needs.addresses[i])
			if err != nil {
				own, _ := netip.ParsePrefix(needs.addresses[i])
				at = own.Addr()
			}
			for _, r := range ranges {
				if r.Contains(at) {
					covered, address, in = covered+1, at, r
					break
				}
			}
		}
		if covered > 0 && (!needs.oneWillDo || covered == len(needs.addresses)) {
			return needs.what, address, in
		}
	}
	return "", netip.Addr{}, netip.Prefix{}
}
