package api

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	maxBGPPeers     = 2000
	maxCommunities  = 32
	maxIngressPorts = 32

	// MaxHostPeers is the most sessions that one host has. Further peers that select it are left out.
	MaxHostPeers = 16
	// IngressHealthPort is the one port of Traefik's pods that spec.ingress.ports cannot have.
	IngressHealthPort = 7450
)

func (b *BGP) validate(path *field.Path) field.ErrorList {
	switch {
	case b.ASN == 0 && len(b.Peers) == 0:
		return nil
	case len(b.Peers) > maxBGPPeers:
		return field.ErrorList{field.TooMany(path.Child("peers"), len(b.Peers), maxBGPPeers)}
	}
	errs := validateASN(path.Child("asn"), b.ASN)
	for i, peer := range b.Peers {
		errs = append(errs, peer.validate(path.Child("peers").Index(i))...)
	}
	return errs
}

func validateASN(path *field.Path, asn int64) field.ErrorList {
	if asn < 1 || asn >= math.MaxUint32 {
		return field.ErrorList{field.Invalid(path, asn, "must be from 1 to 4294967294; the private numbers start at 64512")}
	}
	return nil
}

func (p *BGPPeer) validate(path *field.Path) field.ErrorList {
	errs := slices.Concat(validateASN(path.Child("asn"), p.ASN), validateSiteSecret(path.Child("passwordRef"), p.PasswordRef),
		metavalidation.ValidateLabelSelector(p.HostSelector, metavalidation.LabelSelectorValidationOptions{}, path.Child("hostSelector")))
	if p.LocalASN != 0 {
		errs = append(errs, validateASN(path.Child("localASN"), p.LocalASN)...)
	}
	if address, err := netip.ParseAddr(p.Address); err != nil || !address.IsGlobalUnicast() || address.Is4In6() || address.Zone() != "" {
		errs = append(errs, field.Invalid(path.Child("address"), p.Address, "must be the router's address on the hosts' subnet, such as 10.0.1.1, with no prefix length or port"))
	}
	if selector := p.HostSelector; selector != nil {
		for _, key := range ClaimLabels() {
			_, matched := selector.MatchLabels[key]
			for _, requirement := range selector.MatchExpressions {
				matched = matched || requirement.Key == key
			}
			if matched {
				errs = append(errs, field.Invalid(path.Child("hostSelector"), key, "follows a host's claim; select by where hosts stand, such as their rack"))
			}
		}
	}
	if len(p.Communities) > maxCommunities {
		return append(errs, field.TooMany(path.Child("communities"), len(p.Communities), maxCommunities))
	}
	for i, community := range p.Communities {
		if err := checkCommunity(community); err != nil {
			errs = append(errs, field.Invalid(path.Child("communities").Index(i), community, err.Error()))
		}
	}
	return errs
}

func checkCommunity(text string) error {
	parts := strings.Split(text, ":")
	bits := map[int]int{2: 16, 3: 32}[len(parts)]
	for _, part := range parts {
		if _, err := strconv.ParseUint(part, 10, max(bits, 1)); err != nil || bits == 0 {
			return errors.New("must be two numbers up to 65535, such as 64512:100, or three for a large community; no-export is 65535:65281")
		}
	}
	return nil
}

func (in *Ingress) validate(path *field.Path) (errs field.ErrorList) {
	if len(in.Ports) > maxIngressPorts {
		return field.ErrorList{field.TooMany(path.Child("ports"), len(in.Ports), maxIngressPorts)}
	}
	for i, port := range in.Ports {
		switch at := path.Child("ports").Index(i); {
		case port < 1 || port > 65535:
			errs = append(errs, field.Invalid(at, port, "must be from 1 to 65535"))
		case port == 80 || port == 443 || slices.Contains(in.Ports[:i], port):
			errs = append(errs, field.Invalid(at, port, "is open already; list only further ports than 80 and 443, each once"))
		case port == IngressHealthPort:
			errs = append(errs, field.Invalid(at, port, "is taken by Traefik's health check; use another"))
		}
	}
	return errs
}

// validateHost takes a port with its defaults.
func (p Port) validateHost(path *field.Path) field.ErrorList {
	switch {
	case p.Host == "":
		return nil
	case p.Protocol != TCP:
		return field.ErrorList{field.Invalid(path, p.Host, "routes HTTP, so the port must be TCP")}
	case !p.Scope.Reaches(ScopeSite):
		return field.ErrorList{field.Invalid(path, p.Host, fmt.Sprintf("opens the port to clients outside, but its scope is %s; set the scope to site or public", p.Scope))}
	}
	_, notAddress := netip.ParseAddr(p.Host)
	if notAddress == nil || len(validation.IsDNS1123Subdomain(strings.TrimPrefix(p.Host, "*."))) > 0 {
		return field.ErrorList{field.Invalid(path, p.Host, "must be a name in lower case, such as shop.example.com or *.example.com, with no scheme, port or path")}
	}
	return nil
}
