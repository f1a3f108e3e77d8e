package record

import (
	"strings"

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
