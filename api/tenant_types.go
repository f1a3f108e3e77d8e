package api

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Tenant opens the namespace of its name to a team, and limits what it may take. The team's tokens and logins work only while it exists.
// A limit stops growth, and takes nothing away.
// +kubebuilder:object:root=true
type Tenant struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec holds the limits.
	Spec TenantSpec `json:"spec,omitzero"`
	// Status is what the tenant uses. It is read only.
	Status TenantStatus `json:"status,omitzero"`
}

// TenantList is a list of Tenants.
// +kubebuilder:object:root=true
type TenantList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Tenant `json:"items"`
}

// TenantSpec holds a tenant's limits.
type TenantSpec struct {
	// MaxHosts is the most hosts that the namespace's clusters may hold together, counting those that wait to be wiped or cleared.
	MaxHosts *int32 `json:"maxHosts,omitempty"`
	// MaxAddresses is the most addresses that the namespace's LoadBalancer Services may have to themselves; by default 16. Clusters' floating addresses do not count.
	MaxAddresses *int32 `json:"maxAddresses,omitempty" since:"2"`
	// HostSelector limits the namespace to hosts with these labels.
	HostSelector *metav1.LabelSelector `json:"hostSelector,omitempty"`
	// Pools, if set, names the only Pools that the namespace draws from. What it pins must lie in a Pool that it may draw from.
	Pools []string `json:"pools,omitempty"`
	// Templates, if set, names the ClusterTemplates of which each new Cluster of the namespace must use one.
	Templates []string `json:"templates,omitempty" since:"2"`
	// Wipe is the least that becomes of a host that leaves one of the namespace's clusters. A Cluster can only add to it.
	Wipe LeastWipe `json:"wipe,omitzero" since:"2"`
	// MaxObjects is the most Clusters, Apps, Secrets and Snapshots that the namespace may have together; by default 2,000.
	MaxObjects *int32 `json:"maxObjects,omitempty" since:"2"`
	// MaxBytes is the most that those objects, and the records that Muster keeps for them, may take in each manager's memory; by default 16Mi.
	MaxBytes *resource.Quantity `json:"maxBytes,omitempty" since:"2"`
	// MaxSnapshotBytes is the most that the snapshots' files may take on each manager's disk; by default 50Gi.
	MaxSnapshotBytes *resource.Quantity `json:"maxSnapshotBytes,omitempty" since:"2"`
}

// TenantStatus is what a tenant uses.
type TenantStatus struct {
	// Hosts count towards maxHosts.
	Hosts int32 `json:"hosts"`
	// Addresses count towards maxAddresses.
	Addresses int32 `json:"addresses,omitempty"`
	// TenantShare is what counts towards maxObjects, maxBytes and maxSnapshotBytes. The sizes are rounded up.
	TenantShare `json:",inline"`
	// Defaults are the limits that hold where the spec sets none. Each is at least twice what the namespace used when it was first counted.
	Defaults *TenantShare `json:"defaults,omitempty"`
}

// TenantShare is an amount of what the managers keep.
type TenantShare struct {
	// Objects are Clusters, Apps, Secrets and Snapshots.
	Objects int32 `json:"objects"`
	// Bytes is the size of those, and of the records that Muster keeps for them.
	Bytes resource.Quantity `json:"bytes,omitzero"`
	// SnapshotBytes is the size of the snapshots' files.
	SnapshotBytes resource.Quantity `json:"snapshotBytes,omitzero"`
}
