package api

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	maxExtraSANs      = 100
	maxPortRanges     = 100
	maxAuthorizedKeys = 200
	maxGateways       = 16
)

func (e *Endpoint) validate(path *field.Path) field.ErrorList {
	errs := validateChoice(path.Child("scope"), e.Scope, ScopeSite, ScopePublic)
	address, err := netip.ParseAddr(e.Address)
	switch at := path.Child("address"); e.WantedMode() {
	case "":
	case EndpointFloating:
		if e.Address != "" && (err != nil || !address.IsGlobalUnicast() || address.Is4In6() || address.Zone() != "") {
			errs = append(errs, field.Invalid(at, e.Address, "must be an IP address on the hosts' subnet; for a name or a balancer of your own, set mode: external"))
		}
	case EndpointExternal:
		if e.Address == "" {
			errs = append(errs, field.Required(at, "give the name or the address of your balancer"))
		} else if !isNameOrAddress(e.Address) {
			errs = append(errs, field.Invalid(at, e.Address, nameOrAddressRule))
		}
	case EndpointHosts:
		if e.Address != "" {
			errs = append(errs, field.Forbidden(at, "has no use in mode hosts; to put a name into the certificates, use extraSANs"))
		}
	default:
		errs = append(errs, field.NotSupported(path.Child("mode"), e.Mode, []EndpointMode{EndpointFloating, EndpointExternal, EndpointHosts}))
	}
	if e.Port < 0 || e.Port > 65535 {
		errs = append(errs, field.Invalid(path.Child("port"), e.Port, "must be from 1 to 65535"))
	} else if e.Port == 22 || e.Port == 53 || IsHostPort(e.Port, TCP) {
		errs = append(errs, field.Invalid(path.Child("port"), e.Port, fmt.Sprintf("is taken on the hosts by another program; use another, such as %d", DefaultAPIPort)))
	}
	if len(e.ExtraSANs) > maxExtraSANs {
		return append(errs, field.TooMany(path.Child("extraSANs"), len(e.ExtraSANs), maxExtraSANs))
	}
	for i, name := range e.ExtraSANs {
		if !isNameOrAddress(strings.TrimPrefix(name, "*.")) {
			errs = append(errs, field.Invalid(path.Child("extraSANs").Index(i), name, nameOrAddressRule))
		}
	}
	return errs
}

const nameOrAddressRule = "must be an IP address or a lower-case DNS name, without a scheme or a port"

func isNameOrAddress(text string) bool {
	address, err := netip.ParseAddr(text)
	return (err == nil && address.Zone() == "") || len(validation.IsDNS1123Subdomain(text)) == 0
}

// validateFront checks the gateways and the jump host under an endpoint mode. While that is undecided, "",
// ports must do for a floating address and for the hosts' own alike.
func (s *ClusterSpec) validateFront(path *field.Path, mode EndpointMode) field.ErrorList {
	at := path.Child("gateways")
	errs := append(apivalidation.ValidateNonnegativeField(int64(s.Gateways.Count), at.Child("count")), s.Gateways.validate(at)...)
	if s.Gateways.Count > maxGateways {
		errs = append(errs, field.Invalid(at.Child("count"), s.Gateways.Count, fmt.Sprintf("must be at most %d; two survive the loss of one", maxGateways)))
	}
	if s.JumpHost != nil {
		errs = append(errs, s.JumpHost.validate(path.Child("jumpHost"), s.Network.APIPort(), mode)...)
	}
	if len(s.Gateways.Ports) > maxPortRanges {
		return append(errs, field.TooMany(at.Child("ports"), len(s.Gateways.Ports), maxPortRanges))
	}
	for i := range s.Gateways.Ports {
		errs = append(errs, s.validatePortRange(at.Child("ports").Index(i), i, mode)...)
	}
	return errs
}

func (s *ClusterSpec) validatePortRange(path *field.Path, index int, mode EndpointMode) field.ErrorList {
	r := s.Gateways.Ports[index].Filled()
	errs := append(validateChoice(path.Child("scope"), r.Scope, ScopeSite, ScopePublic), validateChoice(path.Child("protocol"), r.Protocol, TCP, UDP)...)
	shown := fmt.Sprintf("%d-%d", r.From, r.To)
	if r.From < 1 || r.To < r.From || r.To > 65535 {
		return append(errs, field.Invalid(path, shown, "from and to must be from 1 to 65535, and to not below from"))
	}
	overlaps := func(earlier PortRange) bool {
		earlier = earlier.Filled()
		return earlier.Protocol == r.Protocol && earlier.From <= r.To && r.From <= earlier.To
	}
	if slices.ContainsFunc(s.Gateways.Ports[:index], overlaps) {
		errs = append(errs, field.Invalid(path, shown, "overlaps an earlier range; give each port once"))
	}
	for port := r.From; port <= r.To; port++ {
		var user string
		switch tcp := r.Protocol == TCP; {
		case tcp && port == 22:
			user = "SSH"
		case tcp && port == s.Network.APIPort():
			user = "the cluster's API"
		case tcp && s.JumpHost != nil && port == s.JumpHost.PortIn(mode):
			user = "the jump host"
		case IsHostPort(port, r.Protocol):
			user = "a program on the hosts"
		default:
			continue
		}
		return append(errs, field.Invalid(path, shown, fmt.Sprintf("includes %d, which is taken by %s; split the range around it", port, user)))
	}
	return errs
}

func (j *JumpHost) validate(path *field.Path, apiPort int32, mode EndpointMode) field.ErrorList {
	var errs field.ErrorList
	switch at, port := path.Child("port"), j.PortIn(mode); {
	case port < 1 || port > 65535:
		errs = append(errs, field.Invalid(at, port, "must be from 1 to 65535"))
	case port == apiPort || IsHostPort(port, TCP):
		errs = append(errs, field.Invalid(at, port, "is taken by the cluster's API or a program on the hosts; use another"))
	case port == 22 && mode != EndpointFloating:
		errs = append(errs, field.Invalid(at, port, "is the hosts' own SSH port unless the endpoint's mode is floating; use another, or leave it out"))
	}
	at := path.Child("authorizedKeys")
	if len(j.AuthorizedKeys) == 0 {
		return append(errs, field.Required(at, "list at least one public key, or leave jumpHost out"))
	}
	if len(j.AuthorizedKeys) > maxAuthorizedKeys {
		return append(errs, field.TooMany(at, len(j.AuthorizedKeys), maxAuthorizedKeys))
	}
	for i, line := range j.AuthorizedKeys {
		// The value is not repeated: it may be a private key, pasted by mistake.
		key, _, options, rest, err := ssh.ParseAuthorizedKey([]byte(line))
		_, isCertificate := key.(*ssh.Certificate)
		if err != nil || isCertificate || strings.TrimSpace(string(rest)) != "" {
			errs = append(errs, field.Invalid(at.Index(i), field.OmitValueType{}, "must be one public key, as in id_ed25519.pub"))
		} else if len(options) > 0 {
			errs = append(errs, field.Invalid(at.Index(i), field.OmitValueType{}, "has options, which the jump host would not enforce; give the key alone"))
		}
	}
	return errs
}

// modeInUse is the mode that status has pinned, or else the one that the spec asks for.
func (c *Cluster) modeInUse() EndpointMode {
	return cmp.Or(c.Status.EndpointMode, c.InEffect().Network.Endpoint.WantedMode())
}
