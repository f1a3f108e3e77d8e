package ipam

import (
	"net/netip"

	"github.com/muster/muster/api"
)

// Family is an IP family, under the name that Kubernetes gives it.
type Family string

// The families.
const (
	IPv4 Family = "IPv4"
	IPv6 Family = "IPv6"
)

// Families has both, in their default order.
var Families = []Family{IPv4, IPv6}

// FamilyOf returns an address's family.
func FamilyOf(address netip.Addr) Family {
	if address.Is4() {
		return IPv4
	}
	return IPv6
}

// Bits picks the family's prefix length.
func (f Family) Bits(size api.MaskSize) int {
	if f == IPv4 {
		return int(size.IPv4)
	}
	return int(size.IPv6)
}

// Pick returns the first of the prefixes that is of the family, or the invalid Prefix.
func (f Family) Pick(prefixes []netip.Prefix) netip.Prefix {
	for _, prefix := range prefixes {
		if prefix.IsValid() && FamilyOf(prefix.Addr()) == f {
			return prefix
		}
	}
	return netip.Prefix{}
}
