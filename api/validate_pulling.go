package api

import (
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	maxRegistries = 32
	maxMirrors    = 8
	maxNoProxy    = 256
)

// These are narrow, so that what matches is safe as a directory's name, in TOML and in a list with commas.
const hostAndPort = `([a-z0-9]([a-z0-9._-]{0,251}[a-z0-9])?|\[[0-9a-f:.]{2,45}\])(:[1-9]\d{0,4})?`

var (
	registryPattern = regexp.MustCompile(`^` + hostAndPort + `$`)
	mirrorPattern   = regexp.MustCompile(`^https?://` + hostAndPort + `(/[A-Za-z0-9._~/-]{0,255})?$`)
	proxyPattern    = regexp.MustCompile(`^(https?|socks5)://` + hostAndPort + `/?$`)
	noProxyPattern  = regexp.MustCompile(`^(\*?\.)?` + hostAndPort + `$`)
)

type secretCheck func(at *field.Path, ref *SecretRef) field.ErrorList

func validateOwnSecret(at *field.Path, ref *SecretRef) field.ErrorList {
	if ref == nil {
		return nil
	}
	errs := validateSpecSecret(at.Child("name"), ref.Name)
	if ref.Namespace != "" {
		errs = append(errs, field.Forbidden(at.Child("namespace"), "a cluster uses only the Secrets of its own namespace; leave this out"))
	}
	return errs
}

func validateSiteSecret(at *field.Path, ref *SecretRef) field.ErrorList {
	if ref == nil {
		return nil
	}
	errs := validateSecretName(at.Child("name"), ref.Name)
	if ref.Namespace == "" {
		return append(errs, field.Required(at.Child("namespace"), "name a namespace that no tenant has, since whoever can write the Secret changes every cluster"))
	}
	return append(errs, invalidFor(at.Child("namespace"), ref.Namespace, apivalidation.ValidateNamespaceName(ref.Namespace, false))...)
}

func validatePulling(spec *field.Path, registries map[string]Registry, proxy *Proxy, secret secretCheck) field.ErrorList {
	errs := proxy.validate(spec.Child("proxy"), secret)
	if len(registries) > maxRegistries {
		return append(errs, field.TooMany(spec.Child("registries"), len(registries), maxRegistries))
	}
	for _, name := range slices.Sorted(maps.Keys(registries)) {
		at, registry := spec.Child("registries").Key(name), registries[name]
		if !registryPattern.MatchString(name) {
			errs = append(errs, field.Invalid(at, name, "must be a registry as images name it, such as docker.io or registry.example:5000"))
		}
		errs = slices.Concat(errs, registry.validateMirrors(at.Child("mirrors")), secret(at.Child("caRef"), registry.CARef), secret(at.Child("authRef"), registry.AuthRef))
		errs = append(errs, validateLoginTenants(at, registry.Tenants, registry.AuthRef)...)
	}
	return errs
}

func (r *Registry) validateMirrors(at *field.Path) field.ErrorList {
	if len(r.Mirrors) > maxMirrors {
		return field.ErrorList{field.TooMany(at, len(r.Mirrors), maxMirrors)}
	}
	var errs field.ErrorList
	for i, mirror := range r.Mirrors {
		errs = append(errs, validateURL(at.Index(i), mirror, mirrorPattern, "https://mirror.example")...)
		if slices.Contains(r.Mirrors[:i], mirror) {
			errs = append(errs, field.Invalid(at.Index(i), field.OmitValueType{}, "is listed twice; remove one"))
		}
		if r.AuthRef != nil && strings.HasPrefix(mirror, "http://") {
			errs = append(errs, field.Forbidden(at.Index(i), "the password of authRef would cross the network in the clear; use https"))
		}
	}
	return errs
}

// validateURL never repeats a URL that may hold a password.
func validateURL(at *field.Path, text string, pattern *regexp.Regexp, example string) field.ErrorList {
	if strings.ContainsAny(text, "@?#") || strings.Contains(text, "%40") {
		return field.ErrorList{field.Forbidden(at, "must hold no user or password, and no query; put a login in a Secret, and name it in authRef")}
	}
	if _, err := url.Parse(text); err != nil || !pattern.MatchString(text) {
		return field.ErrorList{field.Invalid(at, text, "must be a URL with a host in lower case, such as "+example)}
	}
	return nil
}

func (p *Proxy) validate(at *field.Path, secret secretCheck) field.ErrorList {
	if p == nil {
		return nil
	}
	const example = "http://proxy.example:3128"
	errs := append(secret(at.Child("authRef"), p.AuthRef), validateLoginTenants(at, p.Tenants, p.AuthRef)...)
	if p.HTTP != "" {
		errs = append(errs, validateURL(at.Child("http"), p.HTTP, proxyPattern, example)...)
	}
	if p.HTTPS != "" {
		errs = append(errs, validateURL(at.Child("https"), p.HTTPS, proxyPattern, example)...)
	}
	if p.HTTP == "" && p.HTTPS == "" && (p.AuthRef != nil || len(p.NoProxy) > 0) {
		errs = append(errs, field.Required(at.Child("https"), "give the proxy's URL, such as "+example+"; a cluster's proxy takes nothing from the site's"))
	}
	if len(p.NoProxy) > maxNoProxy {
		return append(errs, field.TooMany(at.Child("noProxy"), len(p.NoProxy), maxNoProxy))
	}
	for i, entry := range p.NoProxy {
		_, notRange := netip.ParsePrefix(entry)
		address, notAddress := netip.ParseAddr(entry)
		if notRange != nil && (notAddress != nil || address.Zone() != "") && !noProxyPattern.MatchString(entry) {
			errs = append(errs, field.Invalid(at.Child("noProxy").Index(i), entry, "must be one name, domain, address or range in lower case, such as .corp.example or 192.0.2.0/24"))
		}
	}
	return errs
}
