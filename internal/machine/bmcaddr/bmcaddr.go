// Package bmcaddr reads the address of a BMC, in every form that Metal3 accepts for Redfish and IPMI.
package bmcaddr

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Protocol is the way to talk to a BMC.
type Protocol string

// The protocols.
const (
	IPMI    Protocol = "ipmi"
	Redfish Protocol = "redfish"
)

const (
	maxLength = 2048
	examples  = "write it like ipmi://10.0.9.7 or redfish://10.0.9.7/redfish/v1/Systems/1"
)

// Address is where a BMC listens.
type Address struct {
	Protocol Protocol
	// Host is a lower-case name or an IP address without brackets.
	Host string
	// Port is never zero.
	Port int
	// PlainHTTP is true for Redfish without TLS.
	PlainHTTP bool
	// System is the path of the Redfish system. When empty, the BMC's only system is meant.
	System string
}

var (
	ipmiSchemes    = []string{"ipmi", "libvirt"}
	redfishSchemes = []string{
		"redfish", "redfish-virtualmedia", "redfish-uefihttp",
		"idrac-redfish", "idrac-virtualmedia", "ilo5-redfish", "ilo5-virtualmedia",
	}
	hostName = regexp.MustCompile(`^([a-z0-9_]([-a-z0-9_]*[a-z0-9_])?\.)*[a-z0-9_]([-a-z0-9_]*[a-z0-9_])?$`)
	// netip takes any text for a zone.
	zoneName = regexp.MustCompile(`^[\w.-]*$`)
	numeric  = regexp.MustCompile(`(^|\.)[0-9]+$`)
)

// Parse reads an address. Its errors never repeat the text, which may hold a password.
func Parse(text string) (Address, error) {
	text = strings.TrimSpace(text)
	switch {
	case text == "":
		return Address{}, errors.New("the address is empty; " + examples)
	case len(text) > maxLength:
		return Address{}, fmt.Errorf("the address is longer than %d bytes", maxLength)
	case strings.Contains(text, "@"):
		return Address{}, errors.New("the address holds credentials; give the user name and password separately")
	}
	scheme, rest := splitScheme(text)
	address, err := fromScheme(scheme)
	if err != nil {
		return Address{}, err
	}
	if ip, err := netip.ParseAddr(rest); err == nil && zoneName.MatchString(ip.Zone()) {
		address.Host = ip.Unmap().String()
		return address, nil
	}
	parsed, err := url.Parse("//" + rest)
	if err != nil {
		return Address{}, errors.New("the address has no valid host and port; " + examples)
	}
	if address.Host, err = parseHost(parsed.Hostname()); err != nil {
		return Address{}, err
	}
	if port := parsed.Port(); port != "" {
		if address.Port, err = strconv.Atoi(port); err != nil || address.Port < 1 || address.Port > 65535 {
			return Address{}, errors.New("the port must be from 1 to 65535")
		}
	}
	switch cleaned := path.Clean("/" + parsed.EscapedPath()); {
	case address.Protocol == IPMI && cleaned != "/" && scheme != "libvirt":
		return Address{}, errors.New("an IPMI address has no path; for Redfish, start it with redfish://")
	case address.Protocol == Redfish && !slices.Contains([]string{"/", "/redfish", "/redfish/v1", "/redfish/v1/Systems"}, cleaned):
		address.System = cleaned
	}
	return address, nil
}

func splitScheme(text string) (scheme, rest string) {
	if scheme, rest, found := strings.Cut(text, "://"); found {
		return strings.ToLower(scheme), rest
	}
	scheme, rest, found := strings.Cut(text, ":")
	scheme = strings.ToLower(scheme)
	if found && (slices.Contains(ipmiSchemes, scheme) || slices.Contains(redfishSchemes, scheme)) {
		return scheme, rest
	}
	return "ipmi", text
}

// fromScheme also takes a bare http or https, as copied from a browser, to mean Redfish.
func fromScheme(scheme string) (Address, error) {
	driver, transport, _ := strings.Cut(scheme, "+")
	redfish := slices.Contains(redfishSchemes, driver)
	switch {
	case slices.Contains(ipmiSchemes, scheme):
		return Address{Protocol: IPMI, Port: 623}, nil
	case scheme == "http", redfish && transport == "http":
		return Address{Protocol: Redfish, Port: 80, PlainHTTP: true}, nil
	case scheme == "https", redfish && cmp.Or(transport, "https") == "https":
		return Address{Protocol: Redfish, Port: 443}, nil
	}
	return Address{}, fmt.Errorf("the scheme %.40q is neither Redfish nor IPMI; %s", scheme, examples)
}

func parseHost(host string) (string, error) {
	if ip, err := netip.ParseAddr(host); err == nil && zoneName.MatchString(ip.Zone()) {
		return ip.Unmap().String(), nil
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	if len(host) > 253 || !hostName.MatchString(host) || numeric.MatchString(host) {
		return "", errors.New("the host is neither an IP address nor a DNS name; " + examples)
	}
	return host, nil
}

// HostPort returns the address to dial.
func (a Address) HostPort() string { return net.JoinHostPort(a.Host, strconv.Itoa(a.Port)) }

// Endpoint returns the URL of a Redfish service, without a path.
func (a Address) Endpoint() string {
	if a.PlainHTTP {
		return a.url("http")
	}
	return a.url("https")
}

// String returns the canonical form, which is the same for all spellings of one address and parses back to it.
func (a Address) String() string {
	if a.PlainHTTP {
		return a.url("redfish+http") + a.System
	}
	return a.url(string(a.Protocol)) + a.System
}

func (a Address) url(scheme string) string {
	return (&url.URL{Scheme: scheme, Host: a.HostPort()}).String()
}

// SameMachine reports whether two addresses must control one machine. That goes beyond equal canonical
// forms: an address that names no system means the BMC's only one, and a BMC on the usual ports is the
// same BMC over either protocol. Other ports tell machines apart, as with virtual BMCs.
func (a Address) SameMachine(b Address) bool {
	sameBMC := a.Host == b.Host && (a.Port == b.Port && a.Protocol == b.Protocol || a.usualPort() && b.usualPort())
	return sameBMC && (a.System == b.System || a.System == "" || b.System == "")
}

func (a Address) usualPort() bool {
	if a.Protocol == IPMI {
		return a.Port == 623
	}
	return a.Port == 443 || a.Port == 80
}
