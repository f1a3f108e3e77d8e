package record

import (
	"iter"

	"github.com/muster/muster/internal/manager/store"
)

var (
	allocationsByNamespace = indexBy(func(a *Allocation) []string { return unlessEmpty(a.Namespace()) })
	identitiesByQuarantine = indexBy(func(i *Identity) []string { return unlessEmpty(firstPart(i.QuarantinedBy)) })
)

// AllocationsIn returns those of a namespace's clusters, deleted ones included.
func AllocationsIn(view store.View, namespace string) (all []*Allocation) {
	for name := range indexed(view, allocationsByNamespace, namespace) {
		all = append(all, Allocations.Get(view, name))
	}
	return all
}

// HostUse counts, each once, the hosts that a tenant keeps from the rest of the site.
type HostUse struct {
	// Working hosts have a place in a cluster, or stay in it for their data.
	Working int
	// Superseded is how many of those stay only for their data, beside a host that has taken their place.
	Superseded int
	// Wiping hosts are on their way out and answer. Stuck ones are on their way out and silent, or in quarantine.
	Wiping, Stuck int
	// Replaced is how many of those two kinds are still in a cluster where another host has taken their place.
	Replaced int
	// Covered hosts are dead, and stay for their data.
	Covered int
	// Idle hosts are in no cluster, and go to no other tenant until they are cleared.
	Idle int
}

// Counted returns how many of the hosts count towards maxHosts.
func (u HostUse) Counted() int { return u.Working + u.Wiping + u.Stuck + u.Idle }

// HostUseOf leaves out what an earlier Tenant of the namespace has left behind.
func HostUseOf(view store.View, namespace string) (use HostUse) {
	for _, allocation := range AllocationsIn(view, namespace) {
		if !IsLeftOver(view, allocation) {
			use.add(view, allocation)
		}
	}
	tenant := TenantUID(view, namespace)
	for host := range indexed(view, identitiesByQuarantine, namespace) {
		if served := LastServed(view, host); served == nil || served.IsOf(namespace, tenant) {
			use.Stuck++
		}
	}
	for range IdleHosts(view, namespace) {
		use.Idle++
	}
	return use
}

func (u *HostUse) add(view store.View, allocation *Allocation) {
	cluster := ClusterOf(view, allocation)
	deleted := cluster == nil || cluster.DeletionTimestamp != nil
	for _, claim := range allocation.Claims {
		switch {
		case IsCovered(view, claim):
			u.Covered++
		case claim.IsStaying() && !deleted:
			if u.Working++; claim.IsKept() && claim.IsReplaced() {
				u.Superseded++
			}
		case IsConnected(Hosts.Get(view, claim.Host)):
			u.Wiping++
		default:
			u.Stuck++
		}
		if !claim.IsStaying() && claim.IsReplaced() && !deleted {
			u.Replaced++
		}
	}
}

// IdleHosts yields, in the order of their names, the hosts that HostUse counts as idle.
func IdleHosts(view store.View, namespace string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for host := range indexed(view, historiesByServed, namespace) {
			if IsIdleFor(view, host, namespace) && !yield(host) {
				return
			}
		}
	}
}

// IsIdleFor reports whether a host is one of a namespace's IdleHosts.
func IsIdleFor(view store.View, host, namespace string) bool {
	holder, _ := HolderOf(view, host)
	return holder == nil && !TrustsWipes(view) && LastServed(view, host).IsOf(namespace, TenantUID(view, namespace)) &&
		QuarantinedBy(view, host) == "" && Hosts.Get(view, host) != nil
}
