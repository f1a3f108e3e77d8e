package protocol

import "net/netip"

// HostNetwork is what a host finds around it while it is idle, when no cluster's routes and addresses are among it.
type HostNetwork struct {
	// Routers are the next hops of its routes, the default ones first.
	Routers []netip.Addr `json:"routers,omitempty"`
	// Managers are the addresses at which it knows the managers and their front doors.
	Managers []netip.Addr `json:"managers,omitempty"`
	// Resolvers are the name servers that it asks, or those behind its local stub.
	Resolvers []netip.Addr `json:"resolvers,omitempty"`
	// Own are its addresses on all interfaces.
	Own []netip.Addr `json:"own,omitempty"`
}
