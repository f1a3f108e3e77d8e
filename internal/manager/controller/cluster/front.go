package cluster

import (
	"crypto/ed25519"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/ipam"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

// handOverFront lets yielding hosts go once those that take over forward under the present plan:
// control-plane hosts stop forwarding, and gateways that are leaving are wiped.
func (s *survey) handOverFront(next *record.Draft) error {
	hasGateways, candidates := slices.ContainsFunc(s.allocation.Claims, record.Claim.IsStayingGateway), plan.Candidates(s.allocation)
	hasTakenOver := func(c protocol.Candidate) bool {
		claim := *s.allocation.ClaimOn(c.Name)
		return !c.Yielding && s.isWell(claim) && s.followsPlan(claim) && s.announcesFront(claim)
	}
	if slices.ContainsFunc(candidates, func(c protocol.Candidate) bool { return c.Yielding }) && !slices.ContainsFunc(candidates, hasTakenOver) {
		next.GatewaysOnly = next.GatewaysOnly && hasGateways
		return nil
	}
	next.GatewaysOnly = hasGateways
	for _, candidate := range candidates {
		if claim := next.ClaimOn(candidate.Name); candidate.Yielding && claim.Group == api.GatewaysGroup {
			if err := orderWipe(s.view, next, claim.Host, lifecycle.HandOver); err != nil {
				return err
			}
		}
	}
	return nil
}

// followsPlan reports whether a host's last word was about its present plan.
func (s *survey) followsPlan(claim record.Claim) bool {
	said := progressOf(record.Hosts.Get(s.view, claim.Host), claim).Plan
	return said != "" && said == s.digestOf(claim)
}

func (s *survey) isWell(claim record.Claim) bool {
	host := record.Hosts.Get(s.view, claim.Host)
	return record.IsConnected(host) && progressOf(host, claim).Done && !claim.Reinstall.Halts()
}

// stalledFront returns the hosts that should forward if none of them does.
func (s *survey) stalledFront() []record.Claim {
	var gateways []record.Claim
	for _, candidate := range plan.Candidates(s.allocation) {
		claim := *s.allocation.ClaimOn(candidate.Name)
		if s.isWell(claim) {
			return nil
		}
		if claim.Group == api.GatewaysGroup {
			gateways = append(gateways, claim)
		}
	}
	return gateways
}

func (s *survey) describeFront() {
	status := &s.cluster.Status
	status.EndpointMode, status.Addresses, status.JumpHost = s.allocation.Mode, nil, nil
	if s.allocation.Floating.IsValid() {
		status.Addresses = []string{s.allocation.Floating.String()}
	} else {
		family := ipam.FamilyOf(s.allocation.Pods[0].Prefix.Addr())
		for _, candidate := range plan.Candidates(s.allocation) {
			if !candidate.Yielding {
				status.Addresses = append(status.Addresses, family.Pick(s.allocation.ClaimOn(candidate.Name).Addresses).Addr().String())
			}
		}
	}
	if front := s.plans.Front(); front != nil && front.Jump != nil {
		// An Ed25519 key always has an SSH form.
		key, _ := ssh.NewPublicKey(ed25519.NewKeyFromSeed(front.Jump.HostKeySeed).Public())
		status.JumpHost = &api.JumpHostStatus{Port: int32(front.Jump.Port), HostKey: strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))}
	}
	s.describeEndpoint()
}

// describeEndpoint keeps an endpoint of mode hosts where it is for as long as that API server is well.
func (s *survey) describeEndpoint() {
	status, network := &s.cluster.Status, &s.cluster.InEffect().Network
	var well []string
	status.APIServers = nil
	for _, claim := range s.allocation.Claims {
		if !claim.ServesAPI() {
			continue
		}
		address := netip.AddrPortFrom(claim.Addresses[0].Addr(), uint16(network.APIPort())).String()
		status.APIServers = append(status.APIServers, address)
		if s.isWell(claim) {
			well = append(well, address)
		}
	}
	port, at := strconv.Itoa(int(network.APIPort())), strings.TrimPrefix(status.Endpoint, "https://")
	switch {
	case s.allocation.Mode == api.EndpointFloating:
		at = net.JoinHostPort(s.allocation.Floating.String(), port)
	case s.allocation.Mode == api.EndpointExternal:
		at = net.JoinHostPort(network.Endpoint.Address, port)
	case slices.Contains(well, at):
	case len(well) > 0:
		at = well[0]
	case at == "" && len(status.APIServers) > 0:
		at = status.APIServers[0]
	}
	status.Endpoint = "https://" + at
}
