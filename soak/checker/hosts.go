package checker

import (
	"net/netip"
	"slices"
	"time"
)

// Plan is what a host has taken up.
type Plan struct {
	// Cluster is the cluster's UID.
	Claim, Cluster string
	Namespace      string
	Standby        bool
	// Ranges are the cluster's site-wide addresses, and Blocks the host's own.
	Ranges, Blocks []netip.Prefix
	RunsEtcd       bool
	// Versions has those of the programs that the host runs, by their names.
	Versions map[string]string
}

// sight is something that a host did.
type sight struct {
	at    time.Time
	judge func(at time.Time)
}

func (c *Checker) see(judge func(at time.Time)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unjudged = append(c.unjudged, sight{time.Now(), judge})
}

func (c *Checker) judgeSights(until time.Time) {
	for len(c.unjudged) > 0 && c.unjudged[0].at.Before(until) {
		c.unjudged[0].judge(c.unjudged[0].at)
		c.unjudged = c.unjudged[1:]
	}
}

// Took says that a host is about to run a plan, while these hosts vote in its cluster's etcd.
func (c *Checker) Took(host string, plan Plan, voters []string) {
	c.see(func(at time.Time) {
		c.note(at, "%s took up %+v, and the voters are %v", host, plan, voters)
		old, holds := c.held[host]
		if holds && old.Claim != plan.Claim {
			c.breach(7, "%s went from cluster %s to %s without a wipe", host, old.Cluster, plan.Cluster)
		}
		if c.released[plan.Claim] {
			c.breach(7, "%s took up a claim that had been released", host)
		}
		if was := old.Versions[kubelet]; was != "" && was != plan.Versions[kubelet] {
			c.seen["nodes upgraded"]++
		}
		c.held[host] = plan
		c.checkReuse(host, plan)
		c.checkInUse(host, plan)
		if !plan.RunsEtcd {
			c.checkStop(host, plan.Cluster, voters)
		}
		c.checkSkew(plan.Cluster, voters)
	})
}

// checkInUse compares what hosts really use, be they heard from or not.
func (c *Checker) checkInUse(host string, plan Plan) {
	overlap := func(these, those []netip.Prefix) bool {
		return slices.ContainsFunc(these, func(p netip.Prefix) bool { return slices.ContainsFunc(those, p.Overlaps) })
	}
	for other, its := range c.held {
		switch {
		case other == host:
		case its.Cluster == plan.Cluster && overlap(its.Blocks, plan.Blocks):
			c.breach(7, "%s was given %v while %s still uses %v", host, plan.Blocks, other, its.Blocks)
		case its.Cluster != plan.Cluster && overlap(its.Ranges, plan.Ranges):
			c.breach(7, "%s was given %v while %s still uses %v", host, plan.Ranges, other, its.Ranges)
		}
	}
}

// Wiping says that a host has begun to erase a claim, while these hosts vote in that cluster's etcd.
func (c *Checker) Wiping(host, cluster, claim string, voters []string) {
	c.see(func(at time.Time) {
		c.note(at, "%s is wiping %s, and the voters are %v", host, claim, voters)
		if m, _ := c.records.allocations[cluster].find(claim); m.Stage != wiping && !c.released[claim] {
			c.breach(10, "%s erased its claim without an order", host)
		}
		c.checkStop(host, cluster, voters)
	})
}

// Wiped says that nothing is left on a host.
func (c *Checker) Wiped(host string) {
	c.see(func(at time.Time) {
		c.note(at, "%s is wiped", host)
		delete(c.held, host)
	})
}

// Unaided says which hosts ran their programs before all managers stopped and all hosts lost power, and which ones afterwards.
func (c *Checker) Unaided(before, after []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Equal(before, after) {
		c.breach(8, "of %v only %v came back without a manager", before, after)
	}
}
