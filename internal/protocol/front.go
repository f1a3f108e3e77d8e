package protocol

import (
	"net/netip"
	"slices"

	"github.com/muster/muster/api"
)

// Front is how a cluster is reached from outside. Every host knows of it, for its firewall;
// only candidates get the fields after APIScope.
type Front struct {
	// Address is the floating address. Without one, each candidate forwards on its own addresses.
	Address netip.Addr `json:"address,omitzero"`
	// Routed is set if Address goes by BGP. There is then no election, and every candidate forwards.
	Routed bool `json:"routed,omitempty"`
	// Candidates are the peers that run the gateway program, in the order of their names.
	Candidates []Candidate `json:"candidates"`
	// SiteRanges are the clients that api.ScopeSite admits.
	SiteRanges []netip.Prefix `json:"siteRanges"`
	APIScope   api.Scope      `json:"apiScope"`

	// Key authenticates the candidates' messages to each other.
	Key []byte `json:"key,omitempty"`
	// OtherKey is accepted too, while a rotation replaces Key.
	OtherKey []byte `json:"otherKey,omitempty"`
	// Ranges have every default filled in.
	Ranges    []api.PortRange `json:"ranges,omitempty"`
	Published []PublishedPort `json:"published,omitempty"`
	Jump      *Jump           `json:"jump,omitempty"`
}

// Candidate is a peer that forwards, and may hold the floating address.
type Candidate struct {
	Name string `json:"name"`
	// Yielding candidates are being replaced. One holds the address only while no other kind is ready to, and hands it over.
	Yielding bool `json:"yielding,omitempty"`
}

// IsCandidate reports whether a host runs the gateway program.
func (f *Front) IsCandidate(host string) bool {
	return f != nil && slices.ContainsFunc(f.Candidates, func(c Candidate) bool { return c.Name == host })
}

// Port is a port of the front. TCP and UDP count apart.
type Port struct {
	Number   uint16       `json:"number"`
	Protocol api.Protocol `json:"protocol"`
}

// PublishedPort leads from a port of the front to a Service that an App has become.
type PublishedPort struct {
	Port
	// Scope is api.ScopeSite or api.ScopePublic.
	Scope     api.Scope `json:"scope"`
	Namespace string    `json:"namespace"`
	Service   string    `json:"service"`
	// ServicePort is the name of the Service's port.
	ServicePort string `json:"servicePort"`
}

// Jump is the jump host, which every candidate runs on JumpPort. The gateway leads Port there.
type Jump struct {
	Port           uint16   `json:"port"`
	AuthorizedKeys []string `json:"authorizedKeys"`
	// HostKeySeed makes the same Ed25519 key on every candidate.
	HostKeySeed []byte `json:"hostKeySeed"`
}

// The ports that candidates listen on themselves.
const (
	// ElectionPort is UDP.
	ElectionPort = 7446
	// GatewayHealthPort is on 127.0.0.1.
	GatewayHealthPort = 7447
	JumpPort          = 7448
)

// Reserved says what keeps a port from Apps and Services, or returns "". Ports that Apps hold are not considered.
func (f *Front) Reserved(port Port, apiPort uint16) string {
	for _, r := range f.Ranges {
		if r.Protocol == port.Protocol && r.From <= int32(port.Number) && int32(port.Number) <= r.To {
			return "spec.gateways.ports"
		}
	}
	switch tcp := port.Protocol == api.TCP; {
	case port.Number == 22:
		return "SSH"
	case tcp && port.Number == apiPort:
		return "the cluster's API"
	case tcp && f.Jump != nil && port.Number == f.Jump.Port:
		return "the jump host"
	case !f.Address.IsValid() && api.IsHostPort(int32(port.Number), port.Protocol):
		return "a program of the hosts"
	case !f.Address.IsValid() && 30000 <= port.Number && port.Number <= 32767:
		return "the range of node ports"
	}
	return ""
}

// Taken is Reserved for a LoadBalancer Service, which also gives way to Apps.
func (f *Front) Taken(port Port, apiPort uint16) string {
	if slices.ContainsFunc(f.Published, func(p PublishedPort) bool { return p.Port == port }) {
		return "an App"
	}
	return f.Reserved(port, apiPort)
}

// BalancerClass is the loadBalancerClass of the gateways, which also serve Services that name none.
const BalancerClass = "muster.dev/gateway"
