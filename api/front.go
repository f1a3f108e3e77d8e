package api

import "cmp"

// Filled returns the range with its defaults.
func (r PortRange) Filled() PortRange {
	return PortRange{From: r.From, To: cmp.Or(r.To, r.From), Protocol: cmp.Or(r.Protocol, TCP), Scope: cmp.Or(r.Scope, ScopePublic)}
}

// PortIn returns the jump host's port under an endpoint mode.
func (j *JumpHost) PortIn(mode EndpointMode) int32 {
	if mode == EndpointFloating {
		return cmp.Or(j.Port, 22)
	}
	return cmp.Or(j.Port, 2222)
}

// IsHostPort reports whether a program that Muster runs on a cluster's hosts listens on a port.
func IsHostPort(port int32, protocol Protocol) bool {
	if protocol == UDP {
		return port == 7446 || port == 7449 || port == 8472
	}
	return (2379 <= port && port <= 2382) || (7445 <= port && port <= 7449) || (10248 <= port && port <= 10259)
}

// WantedMode returns the mode that the spec asks for, or "" if it leaves that to the site. An address alone means floating.
func (e *Endpoint) WantedMode() EndpointMode {
	if e.Mode == "" && e.Address != "" {
		return EndpointFloating
	}
	return e.Mode
}

// FrontGroups returns the groups whose hosts may come to hold the cluster's floating address.
func (s *ClusterSpec) FrontGroups() []string {
	if s.Gateways.Count > 0 {
		return []string{GatewaysGroup}
	}
	return []string{GatewaysGroup, ControlPlaneGroup}
}
