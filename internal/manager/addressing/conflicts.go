package addressing

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// Conflicts describes the tenant's Nodes whose podCIDRs differ from their host's, or overlap what another node has.
// A Node without podCIDRs is no conflict: the steward has yet to write them.
func Conflicts(view store.View, allocation *record.Allocation) []string {
	var conflicts []string
	var blocks []heldBlock
	for _, node := range observedNodes(view, allocation) {
		var given []netip.Prefix
		if claim := allocation.ClaimOn(node.Name); claim != nil {
			given = claim.PodCIDRs
		}
		if len(node.PodCIDRs) == 0 || slices.Equal(node.PodCIDRs, given) {
			continue
		}
		if len(given) > 0 {
			conflicts = append(conflicts, fmt.Sprintf("Node %q carries %v but was given %v. Delete the Node, so that it is made afresh",
				node.Name, node.PodCIDRs, given))
		}
		for _, block := range node.PodCIDRs {
			if block.IsValid() && !slices.Contains(given, block) {
				blocks = append(blocks, heldBlock{prefix: block.Masked(), node: node.Name, stray: true})
			}
		}
	}
	if len(blocks) == 0 {
		return conflicts
	}
	for _, claim := range allocation.Claims {
		for _, block := range claim.PodCIDRs {
			blocks = append(blocks, heldBlock{prefix: block, node: claim.Host})
		}
	}
	return append(conflicts, collisions(blocks)...)
}

type heldBlock struct {
	prefix netip.Prefix
	node   string
	// stray marks a block that a Node carries without having been given it.
	stray bool
}

// collisions has at most one line for each stray block, however many others it overlaps.
func collisions(blocks []heldBlock) []string {
	slices.SortStableFunc(blocks, func(a, b heldBlock) int {
		return cmp.Or(a.prefix.Addr().Compare(b.prefix.Addr()), cmp.Compare(a.prefix.Bits(), b.prefix.Bits()))
	})
	var lines []string
	told := map[heldBlock]bool{}
	// Prefixes nest or are disjoint, so in this order a block that overlaps any earlier one overlaps the outermost.
	var outer heldBlock
	for _, block := range blocks {
		if !outer.prefix.Overlaps(block.prefix) {
			outer = block
			continue
		}
		stray, other := block, outer
		if !stray.stray {
			stray, other = outer, block
		}
		if stray.node != other.node && !told[stray] {
			told[stray] = true
			lines = append(lines, fmt.Sprintf("Node %q carries %s, which overlaps %s of node %q. Delete Node %q",
				stray.node, stray.prefix, other.prefix, other.node, stray.node))
		}
	}
	return lines
}

func observedNodes(view store.View, allocation *record.Allocation) []protocol.NodeReport {
	if observation := record.Observations.Get(view, allocation.Name); observation != nil {
		return observation.Report.Nodes
	}
	return nil
}
