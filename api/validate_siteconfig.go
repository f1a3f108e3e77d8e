package api

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

const maxSiteRanges = 1024

// validateOwn checks the settings that are the site's alone.
func (s *SiteConfigSpec) validateOwn(spec *field.Path) field.ErrorList {
	var errs field.ErrorList
	if choices := []HostReuse{HostReuseErase, HostReuseTrust}; s.HostReuse != "" && !slices.Contains(choices, s.HostReuse) {
		errs = append(errs, field.NotSupported(spec.Child("hostReuse"), s.HostReuse, choices))
	}
	at := spec.Child("siteRanges")
	if len(s.SiteRanges) > maxSiteRanges {
		return append(errs, field.TooMany(at, len(s.SiteRanges), maxSiteRanges))
	}
	for i, text := range s.SiteRanges {
		if prefix, err := netip.ParsePrefix(text); err != nil || prefix.Addr().Is4In6() {
			errs = append(errs, field.Invalid(at.Index(i), text, "must be a range, such as 10.0.0.0/8"))
		} else if prefix != prefix.Masked() {
			errs = append(errs, field.Invalid(at.Index(i), text, "has bits set after its prefix; write "+prefix.Masked().String()+", or a longer prefix"))
		}
	}
	return errs
}
