// Package recovery brings a store that was restored from a backup back in line with the hosts. It owns the removal of UnverifiedHosts.
//
// A host that reports just what the store has for it is cleared without anybody's word. All else waits for an operator,
// and until then its hosts, its cluster and its addresses are left alone.
package recovery

import (
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// standing is how an unverified host compares with the store.
type standing int

const (
	agrees standing = iota
	unheard
	// otherPlan hosts hold the claim that the store has for them, and follow another plan or keep a later spec.
	otherPlan
	// otherClaim hosts are idle where the store has a claim, or hold one that the store has not.
	otherClaim
)

// comparison works out each cluster's plans once.
type comparison struct {
	view  store.View
	plans map[string]*plan.Cluster
}

func compare(view store.View) *comparison {
	return &comparison{view: view, plans: map[string]*plan.Cluster{}}
}

// wanted returns what the store would have a host hold, or nil if it has no plan for it.
func (c *comparison) wanted(allocation *record.Allocation, claim record.Claim) *protocol.Holding {
	if c.plans[allocation.Name] == nil {
		c.plans[allocation.Name] = plan.ForCluster(c.view, allocation)
	}
	return c.plans[allocation.Name].Plan(claim).Node.Holding()
}

func (c *comparison) standingOf(unverified *record.UnverifiedHost) standing {
	allocation, claim := record.HolderOf(c.view, unverified.Name)
	held := unverified.Holding
	switch {
	case !unverified.Stranger && record.Hosts.Get(c.view, unverified.Name) == nil:
		// An operator has written it off.
		return agrees
	case !unverified.Heard:
		return unheard
	case held == nil && (claim == nil || claim.IsWiping()):
		return agrees
	case held == nil || claim == nil || held.Claim != claim.UID:
		return otherClaim
	case claim.IsWiping():
		return agrees
	}
	// Not all of a spec shows in a plan: wipe.volumes and deletionProtection do not.
	if cluster := record.ClusterOf(c.view, allocation); cluster != nil && held.Escrow.Generation > cluster.Generation && isFromLostTime(c.view, held.Escrow) {
		return otherPlan
	}
	if wanted := c.wanted(allocation, *claim); wanted != nil && wanted.Plan == held.Plan {
		return agrees
	}
	return otherPlan
}

func (c *comparison) isAgreed(unverified *record.UnverifiedHost) bool {
	return c.standingOf(unverified) == agrees
}

// SharesAuthority reports whether an unverified host trusts what the store would sign its certificates with.
func SharesAuthority(view store.View, unverified *record.UnverifiedHost) bool {
	allocation, claim := record.HolderOf(view, unverified.Name)
	if claim == nil || unverified.Holding == nil {
		return false
	}
	wanted := compare(view).wanted(allocation, *claim)
	return wanted != nil && wanted.Authority == unverified.Holding.Authority
}
