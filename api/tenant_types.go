package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Tenant limits what the namespace of its name may take. A namespace without one has no limits.
// A limit stops new claims, and takes nothing away.
// +kubebuilder:object:root=true
type Tenant struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec holds the limits.
	Spec TenantSpec `json:"spec,omitzero"`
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
	// MaxHosts is the most hosts that the namespace's clusters may hold together, counting those not yet wiped.
	MaxHosts *int32 `json:"maxHosts,omitempty"`
	// HostSelector limits the namespace to hosts with these labels.
	HostSelector *metav1.LabelSelector `json:"hostSelector,omitempty"`
	// Pools, if set, names the only Pools that the namespace draws from. What it pins must then lie in one of them.
	Pools []string `json:"pools,omitempty"`
}
