// Package check verifies that nothing in the store has two owners.
//
// It reads the records and nothing else. It shares no logic with the allocator and does not ask the store's index of
// claims, so that a fault in either cannot hide itself.
package check

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Store examines every allocation. Host.status.claim is derived from them and may lag, so it is not evidence.
// The result's Hosts and Ranges count what is held: claimed hosts, and clusters' ranges together with nodes' blocks.
func Store(view store.View) api.CheckResult {
	c := &checker{view: view, holders: map[string]string{}}
	c.result.Revision, c.result.Conflicts = view.Revision(), []string{}
	for allocation := range record.Allocations.All(view) {
		c.result.Allocations++
		c.checkHosts(allocation)
		c.noteRanges(allocation)
		c.checkBlocks(allocation)
		c.checkPorts(allocation)
	}
	c.noteEquipment()
	c.checkSiteRanges()
	return c.result
}

type checker struct {
	view   store.View
	result api.CheckResult
	// holders has the cluster of each host seen so far.
	holders map[string]string
	// site has the site-wide ranges, and the addresses of claimed hosts, routers and managers.
	site []holding
}

func (c *checker) conflict(format string, args ...any) {
	c.result.Conflicts = append(c.result.Conflicts, fmt.Sprintf(format, args...))
}

func (c *checker) checkHosts(allocation *record.Allocation) {
	for _, claim := range allocation.Claims {
		if first, held := c.holders[claim.Host]; held {
			c.conflict("host %s is held by cluster %s and by cluster %s", claim.Host, first, allocation.Cluster)
			continue
		}
		c.holders[claim.Host] = allocation.Cluster
		c.result.Hosts++
	}
}

func (c *checker) noteRanges(allocation *record.Allocation) {
	c.result.Ranges += len(allocation.Pods) + len(allocation.Services)
	for _, r := range slices.Concat(allocation.Pods, allocation.Services) {
		// A cluster's Service range may lie in its own pod range, so the owner is the allocation.
		if !r.Private {
			c.site = append(c.site, holding{prefix: r.Prefix, owner: allocation.Name, what: "range", of: "cluster " + allocation.Cluster})
		}
	}
	if address := allocation.Floating; address.IsValid() {
		c.site = append(c.site, holding{prefix: netip.PrefixFrom(address, address.BitLen()), owner: allocation.Name, what: "floating address", of: "cluster " + allocation.Cluster})
	}
	for i, held := range allocation.Addresses.Held {
		c.result.Ranges++
		c.site = append(c.site, holding{
			prefix: netip.PrefixFrom(held.Address, held.Address.BitLen()), owner: fmt.Sprint(allocation.Name, "/", i), what: "address",
			of: fmt.Sprintf("Service %s in cluster %s", held.Service, allocation.Cluster),
		})
	}
	for _, claim := range allocation.Claims {
		for _, address := range claim.Addresses {
			alone := netip.PrefixFrom(address.Addr(), address.Addr().BitLen())
			c.site = append(c.site, holding{prefix: alone, owner: "hosts", what: "address", of: "host " + claim.Host})
		}
	}
}

// noteEquipment finds what a cluster took before anybody knew of it, or before that was refused.
func (c *checker) noteEquipment() {
	all := record.ManagerAddresses(c.view)
	for host := range record.Hosts.All(c.view) {
		all = append(all, record.EquipmentOf(host)...)
	}
	seen := map[netip.Addr]bool{}
	for _, equipment := range all {
		// What a wiped host still has of its last cluster's network is no conflict.
		if address := equipment.Address; !seen[address] && equipment.What != record.Machine {
			seen[address] = true
			c.site = append(c.site, holding{prefix: netip.PrefixFrom(address, address.BitLen()), owner: "hosts", what: "address",
				of: fmt.Sprintf("%s (known from %s)", equipment.What, equipment.Source)})
		}
	}
}

func (c *checker) checkSiteRanges() {
	for first, second := range overlaps(c.site) {
		c.conflict("%s overlaps %s", first, second)
	}
}

func (c *checker) checkBlocks(allocation *record.Allocation) {
	var held []holding
	given := map[string][]netip.Prefix{}
	for _, services := range allocation.Services {
		held = append(held, holding{prefix: services.Prefix, what: "range", of: "its Services"})
	}
	for _, claim := range allocation.Claims {
		given[claim.Host] = claim.PodCIDRs
		c.result.Ranges += len(claim.PodCIDRs)
		for _, block := range claim.PodCIDRs {
			held = append(held, holding{prefix: block, owner: claim.Host, what: "block", of: "host " + claim.Host})
			if !slices.ContainsFunc(allocation.Pods, func(pods record.Range) bool { return contains(pods.Prefix, block) }) {
				c.conflict("cluster %s: block %s of host %s is outside the pod ranges %v",
					allocation.Cluster, block, claim.Host, record.Prefixes(allocation.Pods))
			}
		}
	}
	if observation := record.Observations.Get(c.view, allocation.Name); observation != nil {
		for _, node := range observation.Report.Nodes {
			for _, block := range node.PodCIDRs {
				if !block.IsValid() || slices.Contains(given[node.Name], block) {
					continue
				}
				held = append(held, holding{prefix: block.Masked(), owner: node.Name, what: "block", of: fmt.Sprintf("Node %q", node.Name)})
				if len(given[node.Name]) > 0 {
					c.conflict("cluster %s: Node %q carries %s but was given %v", allocation.Cluster, node.Name, block, given[node.Name])
				}
			}
		}
	}
	for first, second := range overlaps(held) {
		c.conflict("cluster %s: %s overlaps %s", allocation.Cluster, first, second)
	}
}
