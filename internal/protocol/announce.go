package protocol

import (
	"net/netip"

	"github.com/muster/muster/api"
)

// AnnouncerPort has the elections of Services' addresses over UDP, and on 127.0.0.1 the announcer's health over TCP.
const AnnouncerPort = 7449

// Announce is what a host needs to announce its cluster's addresses.
type Announce struct {
	// Serial rises whenever Addresses change, so no plan from before an address was granted has the digest of one from after its release.
	Serial int64 `json:"serial,omitempty"`
	// Addresses are those that Services have to themselves, in order. A host announces no other, whatever a Service's status says.
	Addresses []Announced `json:"addresses,omitempty"`
	// Key and OtherKey are like the Front's, for the elections of these addresses.
	Key      []byte `json:"key,omitempty"`
	OtherKey []byte `json:"otherKey,omitempty"`
	// Routers are set while any of the cluster's addresses goes by BGP.
	Routers []Router `json:"routers,omitempty"`
	// SitePorts are the gateways' ranges with the scope site, which nodes close to others too.
	SitePorts []api.PortRange `json:"sitePorts,omitempty"`
}

// Announced is one address.
type Announced struct {
	Address netip.Addr `json:"address"`
	BGP     bool       `json:"bgp,omitempty"`
}

// Router is a BGP peer of one host.
type Router struct {
	Address         netip.Addr `json:"address"`
	ASN             uint32     `json:"asn"`
	LocalASN        uint32     `json:"localASN"`
	Password        string     `json:"password,omitempty"`
	Communities     []string   `json:"communities,omitempty"`
	BFD             bool       `json:"bfd,omitempty"`
	GracefulRestart bool       `json:"gracefulRestart,omitempty"`
	// Obstacle, if set, says why the router is not dialled.
	Obstacle string `json:"obstacle,omitempty"`
}

// Digest covers what a router must agree with for a session to come up.
func (r Router) Digest() string {
	return shortDigest(Router{Address: r.Address, ASN: r.ASN, LocalASN: r.LocalASN, Password: r.Password})
}

// Wishes are all of a cluster's Services that have or want an address of their own. Those that have one come first, and then the oldest.
// The address of a Service that is not listed is released.
type Wishes struct {
	Services []Wish `json:"services,omitempty"`
}

// MaxRefusals is how many Services are told why they get no address. MaxWishes leaves room for them.
const (
	MaxRefusals = 32
	MaxWishes   = api.MaxClusterAddresses + MaxRefusals
)

// Wish is what one Service asks for.
type Wish struct {
	UID string `json:"uid"`
	// Service is namespace/name.
	Service string `json:"service"`
	// Families has one entry for each IP family, the Service's first one first.
	Families []FamilyWish `json:"families"`
	Pool     string       `json:"pool,omitempty"`
}

// FamilyWish asks for one address.
type FamilyWish struct {
	IPv6 bool `json:"ipv6,omitempty"`
	// Optional ones are done without.
	Optional bool `json:"optional,omitempty"`
	// Named is the only address that will do. Had is the one in the Service's status, which a restored store or cluster may not hold.
	Named netip.Addr `json:"named,omitzero"`
	Had   netip.Addr `json:"had,omitzero"`
}

// Digest names what a Wish asks for.
func (w Wish) Digest() string {
	families := make([]FamilyWish, len(w.Families))
	for i, family := range w.Families {
		family.Had = netip.Addr{}
		families[i] = family
	}
	w.Families = families
	return shortDigest(w)
}

// Answer is what a manager has made of a Wish.
type Answer struct {
	UID       string      `json:"uid"`
	Addresses []Announced `json:"addresses,omitempty"`
	// Refusal says why the Wish with the digest Refused is not met. The Service keeps what it had.
	Refusal string `json:"refusal,omitempty"`
	Refused string `json:"refused,omitempty"`
}
