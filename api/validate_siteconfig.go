package api

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

const maxSiteRanges = 1024

// Validate returns all that is wrong with the SiteConfig by itself. The Secrets that it names need not exist yet.
func (c *SiteConfig) Validate() field.ErrorList {
	errs := validateSiteMeta(&c.ObjectMeta, func(name string, _ bool) []string {
		if name != SiteConfigName {
			return []string{"a site has one SiteConfig; name it " + SiteConfigName}
		}
		return nil
	})
	spec := field.NewPath("spec")
	return slices.Concat(errs, validatePulling(spec, c.Spec.Registries, c.Spec.Proxy, validateSiteSecret), c.Spec.Backup.validate(spec.Child("backup")), c.Spec.validateOwn(spec))
}

// validateOwn checks the settings that are the site's alone.
func (s *SiteConfigSpec) validateOwn(spec *field.Path) field.ErrorList {
	errs := validateChoice(spec.Child("hostReuse"), s.HostReuse, HostReuseErase, HostReuseTrust)
	errs = append(errs, s.Provisioning.validate(spec.Child("provisioning"))...)
	errs = append(errs, s.BGP.validate(spec.Child("bgp"))...)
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
