package claim

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/placement"
)

// lack is what a proposal was refused for. With none of it set, that is something of the cluster's own, or a Release.
type lack struct {
	quota, addresses bool
	// hosts is set if hosts were looked for, since other hosts might then do.
	hosts *placement.Request
	// chosen are the hosts that were found. If one goes elsewhere, the next choice may be accepted.
	chosen []string
}

// need is what wakes a waiting cluster, besides a change to itself, to its Tenant or to the site's settings.
type need struct {
	quota, addresses bool
	hosts            []func(*api.Host) bool
	chosen           []string
}

func (n *need) add(l lack) {
	n.quota, n.addresses = n.quota || l.quota, n.addresses || l.addresses
	if !l.quota {
		n.chosen = append(n.chosen, l.chosen...)
	}
	if l.hosts != nil {
		n.hosts = append(n.hosts, placement.Wants(*l.hosts))
	}
}

// news is what has changed that could matter to a waiting cluster.
type news struct {
	// clusters and tenants have changed themselves. In freed, the namespace may have more room under its limits.
	clusters, tenants, freed map[string]bool
	// hosts work for no cluster, or soon will not.
	hosts map[string]*api.Host
	// claimed are hosts that have just gone to a cluster.
	claimed map[string]bool
	// site is a change to the Releases, Pools or settings, and addresses one that may have freed an address.
	site, addresses bool
}

func newNews() *news {
	return &news{clusters: map[string]bool{}, tenants: map[string]bool{}, freed: map[string]bool{}, claimed: map[string]bool{}, hosts: map[string]*api.Host{}}
}

// meets reports whether a cluster that waits with this need is worth another attempt.
func (n *news) meets(namespace string, need *need) bool {
	if n.site || need.addresses && n.addresses || need.quota && n.freed[namespace] {
		return true
	}
	if len(n.claimed) > 0 && slices.ContainsFunc(need.chosen, func(host string) bool { return n.claimed[host] }) {
		return true
	}
	for _, wants := range need.hosts {
		for _, host := range n.hosts {
			if concerns(host, namespace) && wants(host) {
				return true
			}
		}
	}
	return false
}

func concerns(host *api.Host, namespace string) bool {
	return host.Spec.Tenant == "" || host.Spec.Tenant == namespace
}

func namespaceOf(key string) string {
	namespace, _, _ := strings.Cut(key, "/")
	return namespace
}

// add notes a change, and reports whether it is news.
func (n *news) add(view store.View, change store.Change) bool {
	switch change.Kind {
	case record.Clusters.Kind:
		before, after, _ := record.Clusters.Changed(change)
		if before != nil && after != nil && before.UID == after.UID && before.Generation == after.Generation && before.DeletionTimestamp.Equal(after.DeletionTimestamp) {
			return false
		}
		if n.clusters[change.Key] = true; after != nil && after.DeletionTimestamp != nil {
			n.addDeparture(view, record.AllocationFor(view, after), nil)
		}
	case record.Allocations.Kind:
		before, after, _ := record.Allocations.Changed(change)
		n.clusters[change.Object().(*record.Allocation).Cluster] = true
		n.addDeparture(view, before, after)
	case record.Observations.Kind:
		allocation := record.Allocations.Get(view, change.Key)
		if allocation == nil {
			return false
		}
		n.clusters[allocation.Cluster] = true
	case record.Hosts.Kind:
		before, after, _ := record.Hosts.Changed(change)
		return n.addHost(before, after)
	case record.Snapshots.Kind:
		if change.After != nil {
			return false
		}
		n.freed[namespaceOf(change.Key)] = true
	case record.Tenants.Kind:
		if before, after, _ := record.Tenants.Changed(change); limitsAlike(before, after) {
			return false
		}
		n.tenants[change.Key] = true
	case record.SiteConfigs.Kind:
		if before, after, _ := record.SiteConfigs.Changed(change); before != nil && after != nil && before.Generation == after.Generation {
			return false
		}
		n.site = true
	case record.Pools.Kind:
		if before, after, _ := record.Pools.Changed(change); before != nil && after != nil && before.Generation == after.Generation {
			return false
		}
		n.site = true
	case record.Members.Kind:
		n.addresses = n.addresses || record.MovesManagers(change)
		return n.addresses
	// The Site is noticed again when the store's format rises.
	case record.Releases.Kind, record.Restores.Kind, record.UnverifiedHosts.Kind, record.Sites.Kind:
		n.site = true
	default:
		return false
	}
	return true
}

// addDeparture notes the hosts and ranges that an allocation gives up, or begins to. Either side may be nil.
func (n *news) addDeparture(view store.View, before, after *record.Allocation) {
	if before == nil {
		return
	}
	n.addresses = n.addresses || after == nil || !slices.Equal(before.SiteWide(), after.SiteWide())
	for i, was := range before.Claims {
		is := &before.Claims[i]
		if after != nil {
			is = after.ClaimOn(was.Host)
		}
		if after == nil || is == nil || is.IsLeaving() != was.IsLeaving() || is.IsWiping() != was.IsWiping() || is.IsKept() != was.IsKept() {
			n.freed[before.Namespace()] = true
			if host := record.Hosts.Get(view, was.Host); host != nil {
				n.hosts[host.Name] = host
			}
		}
	}
}

func (n *news) addHost(before, after *api.Host) bool {
	if before != nil && after != nil && fitsAlike(before, after) {
		return false
	}
	for _, host := range []*api.Host{before, after} {
		if host == nil {
			continue
		}
		if claim := host.Status.Claim; claim != nil {
			n.clusters[claim.Cluster] = true
			// A dead host is covered, and one that leaves is wiped, by whether it answers.
			if claim.Departure != "" || host.Status.Phase != api.HostClaimed {
				n.freed[namespaceOf(claim.Cluster)] = true
			}
		} else if served := host.Status.LastServed; served != nil {
			n.freed[served.Namespace] = true
		}
	}
	// A quarantine from before hosts remembered their tenants names its namespace only in the Identity.
	n.site = n.site || before != nil && before.Status.Phase == api.HostQuarantined && before.Status.Claim == nil && before.Status.LastServed == nil
	n.addresses = n.addresses || before != nil && (after == nil || after.Generation != before.Generation ||
		!slices.Equal(before.Status.Addresses, after.Status.Addresses) || !equality.Semantic.DeepEqual(before.Status.Network, after.Status.Network))
	switch {
	case after == nil:
		n.hosts[before.Name] = before
	case after.Status.Phase != api.HostClaimed:
		n.hosts[after.Name] = after
	case before != nil && before.Status.Phase != api.HostClaimed:
		n.claimed[after.Name] = true
	}
	return true
}

func fitsAlike(a, b *api.Host) bool {
	if a == b {
		return true
	}
	left, right := a.Status, &b.Status
	left.Progress, left.CachedRelease, left.Certificates = right.Progress, right.CachedRelease, right.Certificates
	return a.Generation == b.Generation && left.Phase == right.Phase && maps.Equal(a.Labels, b.Labels) && reflect.DeepEqual(&left, right)
}
