package addressing

import (
	"fmt"
	"net/netip"

	"go4.org/netipx"

	"github.com/muster/muster/internal/ipam"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/text"
)

// checkHosts refuses hosts that could not work in the cluster's ranges. Those on their way out do not count.
func (r *request) checkHosts() {
	for i, pods := range r.draft.Pods {
		family := ipam.FamilyOf(pods.Prefix.Addr())
		if lacking := r.hostsWithout(family); len(lacking) > 0 {
			r.refuse("host %s has no %s address, which the pod range %s needs. "+
				"Select other hosts, make the cluster with %s of the other family only, or have an administrator give the host one",
				text.List(lacking), family, pods.Prefix, forPods.field)
		}
		r.checkNoHostIn(forPods, pods)
		r.checkNoHostIn(forServices, r.draft.Services[i])
	}
	if len(r.faults) == 0 {
		r.checkNewHosts()
	}
}

func (r *request) hostsWithout(family ipam.Family) []string {
	var lacking []string
	for _, claim := range r.draft.Claims {
		if claim.IsStaying() && !family.Pick(claim.Addresses).IsValid() {
			lacking = append(lacking, claim.Host)
		}
	}
	return lacking
}

func (r *request) checkNoHostIn(p purpose, in record.Range) {
	var inside []string
	for _, claim := range r.draft.Claims {
		for _, address := range claim.Addresses {
			if claim.IsStaying() && in.Prefix.Contains(address.Addr()) {
				inside = append(inside, fmt.Sprintf("%s (%s)", claim.Host, address.Addr()))
			}
		}
	}
	switch {
	case len(inside) == 0:
	case record.Allocations.Get(r.view, r.draft.Name) != nil:
		r.refuse("the %s %s contains the address of host %s. %s the host or give it another address",
			p.noun, in.Prefix, text.List(inside), r.advice("Cordon", "Have an administrator cordon"))
	default:
		r.refuse("the %s %s contains the address of host %s. %s", p.noun, in.Prefix, text.List(inside), r.otherRange(p))
	}
}

func (r *request) nodesWithoutBlocks() []*record.Claim {
	var nodes []*record.Claim
	for i := range r.draft.Claims {
		if claim := &r.draft.Claims[i]; claim.IsNode() && len(claim.PodCIDRs) == 0 {
			nodes = append(nodes, claim)
		}
	}
	return nodes
}

func (r *request) giveBlocks() {
	nodes := r.nodesWithoutBlocks()
	if len(nodes) == 0 {
		return
	}
	for _, node := range nodes {
		node.PodCIDRs = make([]netip.Prefix, len(r.draft.Pods))
	}
	for i, pods := range r.draft.Pods {
		family := ipam.FamilyOf(pods.Prefix.Addr())
		bits := family.Bits(r.network.NodeMask())
		free := r.freeBlocks(pods.Prefix, bits)
		last, found := family.Pick(r.draft.LastBlocks), false
		for given, node := range nodes {
			if last, found = free.Take(last); !found {
				r.refuse("the pod range %s has %d free blocks of /%d, and %d more nodes need one%s. "+
					"Lower a count, or make the cluster with a larger range or a higher spec.network.nodeMaskSize",
					pods.Prefix, given, bits, len(nodes), r.blocksToCome(pods.Prefix))
				break
			}
			node.PodCIDRs[i] = last
		}
		r.draft.LastBlocks = advance(r.draft.LastBlocks, last)
	}
}

// freeBlocks occupies all that anything may still be using: the Service range, every host's blocks whatever its stage,
// and what the tenant's Nodes carry.
func (r *request) freeBlocks(pods netip.Prefix, bits int) *ipam.Blocks {
	free := ipam.NewBlocks(bits, netipx.RangeOfPrefix(pods))
	for _, services := range r.draft.Services {
		free.OccupyPrefix(services.Prefix)
	}
	for _, claim := range r.draft.Claims {
		for _, block := range claim.PodCIDRs {
			free.OccupyPrefix(block)
		}
	}
	for _, node := range observedNodes(r.view, r.draft) {
		for _, block := range node.PodCIDRs {
			free.OccupyPrefix(block)
		}
	}
	return free
}

// blocksToCome tells of the blocks that are held by something other than a node that stays.
func (r *request) blocksToCome(pods netip.Prefix) string {
	var leaving, strangers []string
	for _, claim := range r.draft.Claims {
		if !claim.IsStaying() && len(claim.PodCIDRs) > 0 {
			leaving = append(leaving, claim.Host)
		}
	}
	for _, node := range observedNodes(r.view, r.draft) {
		if r.draft.ClaimOn(node.Name) == nil && ipam.FamilyOf(pods.Addr()).Pick(node.PodCIDRs).Overlaps(pods) {
			strangers = append(strangers, fmt.Sprintf("%q", node.Name))
		}
	}
	var notes string
	if len(leaving) > 0 {
		notes += fmt.Sprintf("; host %s keeps its block until it is wiped, or %s", text.List(leaving), writtenOff(leaving))
	}
	if len(strangers) > 0 {
		notes += fmt.Sprintf("; Node %s is no host of the cluster and keeps its block until it is deleted", text.List(strangers))
	}
	return notes
}
