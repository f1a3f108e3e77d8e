// Package addressing gives clusters their address ranges and nodes their blocks, inside the store's transactions.
//
// It keeps nothing between calls: what is free follows from the records at the head of the store,
// and the store refuses a write that would give an address a second owner even if this package erred.
package addressing

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Refusal says why a cluster cannot have its addresses. It may pass when Pools, hosts or other clusters change.
type Refusal struct {
	// Cluster is the Cluster's name.
	Cluster string
	// Faults each give a cause and a next step.
	Faults []string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("cluster %q cannot get its addresses: %s", r.Cluster, strings.Join(r.Faults, ". Also, ")+".")
}

// Assign completes the caller's own copy of an allocation, whose hosts are decided: it fills the ranges and the endpoint
// if they are empty, and gives blocks to each node that has none. The caller must put the allocation in the same transaction.
// On a *Refusal neither the allocation nor the transaction has changed.
func Assign(tx *store.Tx, cluster *api.Cluster, allocation *record.Allocation) error {
	r := newRequest(tx, cluster, allocation)
	if len(r.draft.Pods) == 0 {
		r.chooseRanges()
	}
	if len(r.faults) == 0 {
		r.checkHosts()
		r.giveBlocks()
	}
	if len(r.faults) == 0 && r.draft.Mode == "" {
		r.chooseEndpoint()
	}
	r.checkFront()
	if len(allocation.Pods) == 0 {
		r.checkUnverified()
	}
	if len(r.faults) > 0 {
		return &Refusal{Cluster: cluster.Name, Faults: r.faults}
	}
	for _, cursor := range r.moved {
		if err := record.Cursors.Put(tx, cursor); err != nil {
			return err
		}
	}
	allocation.Pods, allocation.Services, allocation.LastBlocks = r.draft.Pods, r.draft.Services, r.draft.LastBlocks
	allocation.Mode, allocation.Floating, allocation.Routed = r.draft.Mode, r.draft.Floating, r.draft.Routed
	for i, claim := range r.draft.Claims {
		allocation.Claims[i].PodCIDRs = claim.PodCIDRs
	}
	return nil
}

// request is one call of Assign. Its steps change only the draft, and note faults in place of stopping at the first.
type request struct {
	view    store.View
	cluster *api.Cluster
	network *api.Network
	// tenant is nil for a cluster of the site's administrators.
	tenant *api.Tenant
	// pods is the site-wide pod range of the family that is being settled, if any.
	pods netip.Prefix
	// former is zero unless the cluster is being brought back.
	former record.Former
	draft  *record.Allocation
	moved  []*record.Cursor
	faults []string
}

func newRequest(view store.View, cluster *api.Cluster, allocation *record.Allocation) *request {
	return &request{
		view: view, cluster: cluster, network: &cluster.InEffect().Network, tenant: record.Tenants.Get(view, cluster.Namespace),
		former: record.FormerOf(view, cluster), draft: allocation.Edit(),
	}
}

// advice picks the next step that the cluster's owner can take.
func (r *request) advice(forAdministrator, forTenant string) string {
	if r.tenant != nil {
		return forTenant
	}
	return forAdministrator
}

func (r *request) refuse(format string, args ...any) {
	r.faults = append(r.faults, fmt.Sprintf(format, args...))
}

// advance returns a copy of a cursor's prefixes with last in the place of its family's.
func advance(cursor []netip.Prefix, last netip.Prefix) []netip.Prefix {
	moved := []netip.Prefix{last}
	for _, other := range cursor {
		if other.Addr().Is4() != last.Addr().Is4() {
			moved = append(moved, other)
		}
	}
	slices.SortFunc(moved, netip.Prefix.Compare)
	return moved
}
