package record

import (
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// TrafficFormat is the first format of the store that has Services' addresses, BGP and add-ons.
const TrafficFormat = 2

// ServiceAddresses are those that a cluster's LoadBalancer Services have to themselves.
type ServiceAddresses struct {
	// Serial rises whenever the addresses that hosts may announce change.
	Serial int64 `json:"serial,omitempty"`
	// Held are in the order of their addresses.
	Held    []ServiceAddress `json:"held,omitempty"`
	Refused []RefusedWish    `json:"refused,omitempty"`
}

// ServiceAddress is one of them.
type ServiceAddress struct {
	Address netip.Addr `json:"address"`
	BGP     bool       `json:"bgp,omitempty"`
	UID     string     `json:"uid"`
	Service string     `json:"service"`
	// Released addresses are in no plan, and are held until every host has taken up such a plan.
	Released bool `json:"released,omitempty"`
}

// RefusedWish is why a Service does not get what it asks for.
type RefusedWish struct {
	UID string `json:"uid"`
	// Wish is the digest of what it asked.
	Wish string `json:"wish"`
	Why  string `json:"why"`
}

// Live returns the addresses that hosts may announce.
func (s ServiceAddresses) Live() []ServiceAddress {
	return slices.DeleteFunc(slices.Clone(s.Held), func(held ServiceAddress) bool { return held.Released })
}

// HasReleased reports whether any address waits for the hosts' word.
func (s ServiceAddresses) HasReleased() bool {
	return slices.ContainsFunc(s.Held, func(held ServiceAddress) bool { return held.Released })
}

// UsesBGP reports whether the cluster's hosts announce any address by BGP.
func (a *Allocation) UsesBGP() bool {
	return a.Routed || slices.ContainsFunc(a.Addresses.Held, func(held ServiceAddress) bool { return held.BGP && !held.Released })
}

// AddressesUsed counts a namespace's addresses towards its Tenant's maxAddresses.
func AddressesUsed(view store.View, namespace string) (count int) {
	for _, allocation := range AllocationsIn(view, namespace) {
		if !IsLeftOver(view, allocation) {
			count += len(allocation.Addresses.Held)
		}
	}
	return count
}

// BGPOf returns the SiteConfig's spec.bgp.
func BGPOf(view store.View) api.BGP {
	if config := SiteConfigs.Get(view, api.SiteConfigName); config != nil {
		return config.Spec.BGP
	}
	return api.BGP{}
}

// Routers finds the BGP peers of hosts.
type Routers struct {
	api.BGP
	selectors []labels.Selector
}

// RoutersOf prepares the site's peers for many lookups.
func RoutersOf(view store.View) *Routers {
	r := &Routers{BGP: BGPOf(view)}
	for _, peer := range r.Peers {
		selector := labels.Everything()
		if peer.HostSelector != nil {
			// Validation has passed it.
			selector, _ = metav1.LabelSelectorAsSelector(peer.HostSelector)
		}
		r.selectors = append(r.selectors, selector)
	}
	return r
}

// Of returns the peers that select a host, in the families that it has. Of two with one address the first counts.
func (r *Routers) Of(view store.View, claim Claim) (peers []api.BGPPeer) {
	host := Hosts.Get(view, claim.Host)
	for i, peer := range r.Peers {
		if host == nil || len(peers) == api.MaxHostPeers || !r.selectors[i].Matches(labels.Set(host.Labels)) {
			continue
		}
		address := netip.MustParseAddr(peer.Address)
		if slices.ContainsFunc(claim.Addresses, func(own netip.Prefix) bool { return own.Addr().Is4() == address.Is4() }) &&
			!slices.ContainsFunc(peers, func(earlier api.BGPPeer) bool { return netip.MustParseAddr(earlier.Address) == address }) {
			peers = append(peers, peer)
		}
	}
	return peers
}

// Reach reports whether a host has a peer that takes routes of one IP family.
func (r *Routers) Reach(view store.View, claim Claim, ipv6 bool) bool {
	return slices.ContainsFunc(r.Of(view, claim), func(peer api.BGPPeer) bool { return netip.MustParseAddr(peer.Address).Is6() == ipv6 })
}
