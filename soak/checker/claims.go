package checker

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
)

// owners finds addresses with two owners.
type owners map[netip.Prefix]string

// add returns another owner of a part of the prefix, or "".
func (o owners) add(prefix netip.Prefix, owner string) string {
	for other, its := range o {
		if its != owner && other.Overlaps(prefix) {
			return its
		}
	}
	o[prefix] = owner
	return ""
}

func (a *allocation) siteWide() (prefixes []netip.Prefix) {
	for _, r := range slices.Concat(a.Pods, a.Services) {
		if !r.Private {
			prefixes = append(prefixes, r.Prefix)
		}
	}
	if a.Floating.IsValid() {
		prefixes = append(prefixes, netip.PrefixFrom(a.Floating, a.Floating.BitLen()))
	}
	return prefixes
}

func (c *Checker) checkOwners() {
	hosts, ranges := map[string]string{}, owners{}
	for _, uid := range slices.Sorted(maps.Keys(c.records.allocations)) {
		a, blocks := c.records.allocations[uid], owners{}
		name := fmt.Sprintf("%s (%s)", a.Cluster, uid)
		for _, prefix := range a.siteWide() {
			if other := ranges.add(prefix, name); other != "" {
				c.breach(1, "%s and %s both hold %s", other, name, prefix)
			}
		}
		for _, held := range a.Own.Held {
			service := "Service " + held.UID + " of " + name
			if other := ranges.add(netip.PrefixFrom(held.Address, held.Address.BitLen()), service); other != "" {
				c.breach(1, "%s and %s both hold %s", other, service, held.Address)
			}
		}
		for _, m := range a.Claims {
			if other, taken := hosts[m.Host]; taken {
				c.breach(1, "%s and %s both hold %s", other, name, m.Host)
			}
			hosts[m.Host] = name
			for _, block := range m.PodCIDRs {
				if other := blocks.add(block, m.Host); other != "" {
					c.breach(1, "%s and %s of %s both hold %s", other, m.Host, name, block)
				}
			}
		}
	}
}

func (c *Checker) judgePublication(by offer, uid string, _, after *publication) {
	if after == nil {
		return
	}
	for i, port := range after.Ports {
		if slices.Contains(after.Ports[:i], port) {
			c.breach(1, "port %d/%s of cluster %s is published twice", port.Number, port.Protocol, uid)
		}
	}
	if a := c.records.allocations[uid]; a != nil {
		c.checkWriter(by, c.records.ownerOf(a.Cluster), "the ports of "+a.Cluster)
	}
}

func (c *Checker) judgeAllocation(by offer, uid string, before, after *allocation) {
	c.followBare(before, after)
	if before == nil && after != nil {
		c.seen["clusters placed"]++
		c.checkWhole(uid, after)
	}
	if after != nil {
		c.checkAllocationsWriter(by, before, after)
		c.checkMaxHosts(uid, before, after)
	}
	if before == nil {
		return
	}
	if after != nil {
		c.checkFreed(uid, before, after)
	}
	for _, was := range before.Claims {
		is, stays := after.find(was.Claim)
		switch {
		case !stays:
			c.seen["hosts released"]++
			c.released[was.Claim] = true
			if c.onRelease {
				// The release keeps no record of whom a host has served.
				delete(c.stains, was.Host)
			}
			if c.held[was.Host].Claim == was.Claim {
				c.breach(7, "%s was released from %s before it was wiped", was.Host, before.Cluster)
			}
		case was.Group == controlPlane && c.records.living(uid) != nil:
			c.checkStep(uid, after, was, is)
		}
	}
}

// checkFreed holds the Services' addresses that leave an allocation against what its hosts really use.
func (c *Checker) checkFreed(uid string, before, after *allocation) {
	for _, was := range before.Own.Held {
		if slices.Contains(after.Own.Held, was) {
			continue
		}
		c.seen["addresses freed"]++
		for host, plan := range c.held {
			if plan.Cluster == uid && slices.Contains(plan.Ranges, netip.PrefixFrom(was.Address, was.Address.BitLen())) {
				c.breach(7, "%s was freed while %s may still announce it", was.Address, host)
			}
		}
	}
}

func (c *Checker) checkWhole(uid string, a *allocation) {
	wanted := c.records.clusters[a.Cluster]
	switch {
	case wanted == nil || wanted.Metadata.UID != uid:
		c.breach(2, "hosts were claimed for %s, which does not exist", a.Cluster)
	case !maps.Equal(wanted.sizes(), a.sizes()):
		c.breach(2, "%s needs %v and was given %v", a.Cluster, wanted.sizes(), a.sizes())
	case len(a.Pods) == 0 || len(a.Services) == 0 || a.Mode == "floating" && !a.Floating.IsValid():
		c.breach(2, "%s was given hosts without its addresses", a.Cluster)
	}
	for _, m := range a.Claims {
		if !m.Standby && m.Group != "gateways" && len(m.PodCIDRs) != len(a.Pods) {
			c.breach(2, "%s was given %s without a block", a.Cluster, m.Host)
		}
	}
}
