package record

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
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

// TenantUID returns the UID of a namespace's Tenant, or "".
func TenantUID(view store.View, namespace string) string {
	if tenant := Tenants.Get(view, namespace); tenant != nil {
		return string(tenant.UID)
	}
	return ""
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

// leastWipeOf returns what an allocation's Tenant insists on, or did until it was deleted.
func leastWipeOf(view store.View, allocation *Allocation) api.LeastWipe {
	if tenant := Tenants.Get(view, allocation.Namespace()); tenant != nil && !IsLeftOver(view, allocation) {
		return tenant.Spec.Wipe
	}
	return allocation.LeastWipe
}

// LacksTenantNote reports whether NoteTenant would change an allocation.
func LacksTenantNote(view store.View, a *Allocation) bool {
	return view.Format() >= TenancyFormat && (TenantOf(view, a) != a.Tenant || !equality.Semantic.DeepEqual(leastWipeOf(view, a), a.LeastWipe))
}

func (a *Allocation) noteTenant(view store.View) {
	if LacksTenantNote(view, a) {
		a.Tenant, a.LeastWipe = TenantOf(view, a), leastWipeOf(view, a)
	}
}
