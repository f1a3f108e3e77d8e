package plan

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

// Candidates returns the hosts that forward. While the job passes between control-plane hosts and gateways, both do.
func Candidates(allocation *record.Allocation) []protocol.Candidate {
	hasGateways := slices.ContainsFunc(allocation.Claims, record.Claim.IsStayingGateway)
	var candidates []protocol.Candidate
	for _, claim := range allocation.Claims {
		switch {
		case claim.IsActive() && claim.Group == api.GatewaysGroup:
			candidates = append(candidates, protocol.Candidate{Name: claim.Host, Yielding: !claim.IsStaying()})
		case claim.IsControlPlane() && allocation.CanForward(claim) && (!hasGateways || !allocation.GatewaysOnly):
			candidates = append(candidates, protocol.Candidate{Name: claim.Host, Yielding: hasGateways || !claim.IsStaying()})
		}
	}
	return candidates
}

// Front returns the whole front, as a candidate gets it, or nil once the Cluster is gone. It must not be changed.
func (c *Cluster) Front() *protocol.Front {
	if c.front != nil || c.cluster == nil || c.authorities == nil {
		return c.front
	}
	spec := c.cluster.InEffect()
	c.front = &protocol.Front{
		Address: c.allocation.Floating, Routed: c.allocation.Routed, Candidates: Candidates(c.allocation), SiteRanges: record.SiteRanges(c.view),
		APIScope: cmp.Or(spec.Network.Endpoint.Scope, api.ScopePublic), Key: c.authorities.ElectionKey, OtherKey: c.authorities.Keyring.ElectionKey,
	}
	for _, ports := range spec.Gateways.Ports {
		c.front.Ranges = append(c.front.Ranges, ports.Filled())
	}
	if publication := record.Publications.Get(c.view, c.allocation.Name); publication != nil {
		c.front.Published = publication.Ports
	}
	if jump := spec.JumpHost; jump != nil {
		c.front.Jump = &protocol.Jump{
			Port: uint16(jump.PortIn(c.allocation.Mode)), AuthorizedKeys: jump.AuthorizedKeys, HostKeySeed: c.authorities.JumpHostSeed,
		}
	}
	return c.front
}

// frontFor leaves a worker's plan alone when only ports or keys change. The steward must know which ports are taken.
func (c *Cluster) frontFor(claim record.Claim) *protocol.Front {
	whole := c.Front()
	if whole.IsCandidate(claim.Host) || claim.Host == c.allocation.Steward {
		return whole
	}
	return &protocol.Front{Address: whole.Address, Routed: whole.Routed, Candidates: whole.Candidates, SiteRanges: whole.SiteRanges, APIScope: whole.APIScope}
}
