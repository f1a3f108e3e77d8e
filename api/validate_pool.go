package api

import (
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// maxPoolEntries bounds spec.ranges and spec.exclude, which are read inside the store's transactions.
const maxPoolEntries = 1000

// cutLimits are the shortest and the longest prefix of a cut. A node's block needs room for pods. Kubernetes takes a
// Service range of at most 20 bits, and the cluster's DNS has its tenth address.
var cutLimits = map[PoolUse]struct{ shortest, longest MaskSize }{
	UsePods:     {MaskSize{IPv4: 8, IPv6: 16}, MaskSize{IPv4: 30, IPv6: 126}},
	UseServices: {MaskSize{IPv4: 12, IPv6: 108}, MaskSize{IPv4: 28, IPv6: 124}},
}

// unroutable addresses cannot be reached from another host.
var unroutable = []struct {
	prefix netip.Prefix
	name   string
}{
	{netip.MustParsePrefix("0.0.0.0/8"), "unspecified"},
	{netip.MustParsePrefix("127.0.0.0/8"), "loopback"},
	{netip.MustParsePrefix("169.254.0.0/16"), "link-local"},
	{netip.MustParsePrefix("224.0.0.0/4"), "multicast"},
	{netip.MustParsePrefix("255.255.255.255/32"), "broadcast"},
	{netip.MustParsePrefix("::/64"), "loopback and IPv4-mapped"},
	{netip.MustParsePrefix("fe80::/10"), "link-local"},
	{netip.MustParsePrefix("ff00::/8"), "multicast"},
}

// Validate returns all that is wrong with the Pool's spec by itself. The manager also checks it against other Pools and what is in use.
func (p *Pool) Validate() field.ErrorList {
	spec := field.NewPath("spec")
	errs := validateChoice(spec.Child("use"), p.Spec.Use, UsePods, UseServices, UseEndpoints)
	if p.Spec.Use == "" {
		errs = append(errs, field.Required(spec.Child("use"), "say what the addresses are for: pods, services or endpoints"))
	}
	errs = append(errs, validateChoice(spec.Child("announce"), p.Spec.Announce, AnnounceL2, AnnounceBGP)...)
	if p.Spec.Announce != "" && p.Spec.Use != UseEndpoints {
		errs = append(errs, field.Forbidden(spec.Child("announce"), "only the addresses of an endpoints Pool are announced; leave it out"))
	}
	maskErrs := p.Spec.validateMaskSize(spec.Child("maskSize"))
	return slices.Concat(errs, maskErrs,
		p.Spec.validateRanges(spec.Child("ranges"), len(maskErrs) == 0), p.Spec.validateExclusions(spec.Child("exclude")))
}

func (s *PoolSpec) validateMaskSize(path *field.Path) field.ErrorList {
	if s.Use == UseEndpoints && s.MaskSize != (MaskSize{}) {
		return field.ErrorList{field.Forbidden(path, "an endpoints Pool gives out single addresses; leave it out")}
	}
	limits, isCut := cutLimits[s.Use]
	var errs field.ErrorList
	check := func(name string, size, shortest, longest int32) {
		if isCut && (size < shortest || size > longest) {
			errs = append(errs, field.Invalid(path.Child(name), size, fmt.Sprintf("must be from %d to %d in a %s Pool", shortest, longest, s.Use)))
		}
	}
	check("ipv4", s.CutSize().IPv4, limits.shortest.IPv4, limits.longest.IPv4)
	check("ipv6", s.CutSize().IPv6, limits.shortest.IPv6, limits.longest.IPv6)
	return errs
}

func (s *PoolSpec) validateRanges(path *field.Path, maskIsValid bool) field.ErrorList {
	switch {
	case len(s.Ranges) == 0:
		return field.ErrorList{field.Required(path, "list at least one range, such as 10.128.0.0/10")}
	case len(s.Ranges) > maxPoolEntries:
		return field.ErrorList{field.TooMany(path, len(s.Ranges), maxPoolEntries)}
	}
	var errs field.ErrorList
	ranges := make([]netipx.IPRange, len(s.Ranges))
	for i, text := range s.Ranges {
		refuse := func(why string) { errs = append(errs, field.Invalid(path.Index(i), text, why)) }
		first, last, err := ParsePoolRange(text)
		if err != nil {
			refuse(err.Error())
			continue
		}
		ranges[i] = netipx.IPRangeFrom(first, last)
		if earlier := slices.IndexFunc(ranges[:i], ranges[i].Overlaps); earlier >= 0 {
			refuse(fmt.Sprintf("overlaps %s (%s); list each address once", path.Index(earlier), s.Ranges[earlier]))
		}
		for _, special := range unroutable {
			if ranges[i].Overlaps(netipx.RangeOfPrefix(special.prefix)) {
				refuse(fmt.Sprintf("overlaps the %s addresses %s, which other hosts cannot reach; choose another range", special.name, special.prefix))
				break
			}
		}
		if _, isCut := cutLimits[s.Use]; isCut && maskIsValid {
			if why := s.cannotCut(text); why != "" {
				refuse(why)
			}
		}
	}
	return errs
}

// cannotCut says why a range yields no cut, or nothing.
func (s *PoolSpec) cannotCut(text string) string {
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return fmt.Sprintf("must be a CIDR in a %s Pool; only an endpoints Pool takes addresses and first-last", s.Use)
	}
	size, name := s.CutSize().IPv6, "ipv6"
	if prefix.Addr().Is4() {
		size, name = s.CutSize().IPv4, "ipv4"
	}
	if prefix.Bits() > int(size) {
		return fmt.Sprintf("is smaller than one cluster's cut of /%d; widen it, or set spec.maskSize.%s to %d or more", size, name, prefix.Bits())
	}
	return ""
}

func (s *PoolSpec) validateExclusions(path *field.Path) field.ErrorList {
	if len(s.Exclude) > maxPoolEntries {
		return field.ErrorList{field.TooMany(path, len(s.Exclude), maxPoolEntries)}
	}
	var errs field.ErrorList
	for i, text := range s.Exclude {
		if _, _, err := ParsePoolRange(text); err != nil {
			errs = append(errs, field.Invalid(path.Index(i), text, err.Error()))
		}
	}
	return errs
}
