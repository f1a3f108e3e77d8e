package api

import (
	"cmp"
	"errors"
	"net/netip"
	"strings"

	"go4.org/netipx"
)

// CutSize returns the prefix lengths of what the Pool gives out, with defaults filled in.
// An endpoints Pool gives out single addresses.
func (s *PoolSpec) CutSize() MaskSize {
	defaults := MaskSize{IPv4: 32, IPv6: 128}
	switch s.Use {
	case UsePods:
		defaults = MaskSize{IPv4: 16, IPv6: 56}
	case UseServices:
		defaults = MaskSize{IPv4: 20, IPv6: 112}
	}
	return MaskSize{IPv4: cmp.Or(s.MaskSize.IPv4, defaults.IPv4), IPv6: cmp.Or(s.MaskSize.IPv6, defaults.IPv6)}
}

// ParsePoolRange reads an entry of a Pool's ranges or exclusions: a CIDR, whose host bits are ignored, an address, or first-last.
func ParsePoolRange(text string) (first, last netip.Addr, err error) {
	if prefix, err := netip.ParsePrefix(text); err == nil {
		first, last = prefix.Masked().Addr(), netipx.PrefixLastIP(prefix)
	} else {
		from, to, isRange := strings.Cut(text, "-")
		if !isRange {
			to = from
		}
		// An address that does not parse is the invalid Addr.
		first, _ = netip.ParseAddr(strings.TrimSpace(from))
		last, _ = netip.ParseAddr(strings.TrimSpace(to))
	}
	switch {
	case !first.IsValid() || !last.IsValid():
		err = errors.New("must be a CIDR such as 10.128.0.0/10, an address, or first-last such as 10.0.0.10-10.0.0.20")
	case first.Zone() != "" || last.Zone() != "":
		err = errors.New("must not name a zone; leave out the % and what follows it")
	case first.Is4In6() || last.Is4In6():
		err = errors.New("must not be IPv4 written as IPv6; leave out the ::ffff: in front")
	case first.Is4() != last.Is4():
		err = errors.New("must start and end in one IP family")
	case last.Less(first):
		err = errors.New("ends before it starts; write the lower address first")
	default:
		return first, last, nil
	}
	return netip.Addr{}, netip.Addr{}, err
}
