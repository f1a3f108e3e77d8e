package record

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// LimitsOf returns a namespace's limits; without a Tenant there are none.
func LimitsOf(view store.View, namespace string) api.TenantSpec {
	if tenant := Tenants.Get(view, namespace); tenant != nil {
		return tenant.Spec
	}
	return api.TenantSpec{}
}

// HostsHeldIn counts the hosts that a namespace's clusters hold, deleted ones included, and how many of those are on their way out.
// Covered hosts do not count.
func HostsHeldIn(view store.View, namespace string) (held, leaving int) {
	for allocation := range Allocations.All(view) {
		if !strings.HasPrefix(allocation.Cluster, namespace+"/") {
			continue
		}
		cluster := ClusterOf(view, allocation)
		for _, member := range allocation.Members {
			if IsCovered(view, member) {
				continue
			}
			held++
			if (member.Stage != "" || cluster == nil || cluster.DeletionTimestamp != nil) && IsConnected(Hosts.Get(view, member.Host)) {
				leaving++
			}
		}
	}
	// Or a tenant could put the whole site in quarantine, a few hosts at a time.
	for identity := range Identities.All(view) {
		if strings.HasPrefix(identity.QuarantinedBy, namespace+"/") {
			held++
		}
	}
	return held, leaving
}

// Namespace returns that of the allocation's cluster.
func (a *Allocation) Namespace() string {
	namespace, _, _ := strings.Cut(a.Cluster, "/")
	return namespace
}

// TenantOf returns the UID of the Tenant that an allocation's hosts work for, or "". A cluster belongs to whichever Tenant its
// namespace has, but the remains of a deleted one stay with the Tenant that it had.
func TenantOf(view store.View, allocation *Allocation) types.UID {
	tenant, cluster := Tenants.Get(view, allocation.Namespace()), ClusterOf(view, allocation)
	if tenant != nil && (allocation.Tenant == "" || cluster != nil && cluster.DeletionTimestamp == nil) {
		return tenant.UID
	}
	return allocation.Tenant
}

// IsLeftOver reports whether an allocation is the remains of an earlier Tenant of its namespace. The present one must not see into it.
func IsLeftOver(view store.View, allocation *Allocation) bool {
	tenant := Tenants.Get(view, allocation.Namespace())
	return tenant != nil && TenantOf(view, allocation) != tenant.UID
}
