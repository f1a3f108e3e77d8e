package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Pool holds address ranges that clusters draw from. What a Pool gives out is unique across the site.
// +kubebuilder:object:root=true
type Pool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec holds the ranges.
	Spec PoolSpec `json:"spec"`
	// Status says how full the Pool is. It is read only.
	Status PoolStatus `json:"status,omitzero"`
}

// PoolList is a list of Pools.
// +kubebuilder:object:root=true
type PoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Pool `json:"items"`
}

// PoolUse is what a Pool's addresses are for.
type PoolUse string

// The uses of a Pool.
const (
	UsePods      PoolUse = "pods"
	UseServices  PoolUse = "services"
	UseEndpoints PoolUse = "endpoints"
)

// PoolSpec holds a Pool's ranges.
type PoolSpec struct {
	// Use is pods, services or endpoints.
	Use PoolUse `json:"use"`
	// Ranges are IPv4 and IPv6 CIDRs. An endpoints Pool also takes single addresses and first-last.
	Ranges []string `json:"ranges"`
	// Exclude lists CIDRs, addresses and first-last ranges that are never given out.
	Exclude []string `json:"exclude,omitempty"`
	// MaskSize is the prefix length of each cluster's cut; by default 16 and 56 for pods, 20 and 112 for Services.
	MaskSize MaskSize `json:"maskSize,omitzero"`
	// Announce, for endpoints, is l2, the default: ARP or NDP from one host in the address's subnet. With bgp, hosts announce routes to the SiteConfig's peers.
	Announce Announcement `json:"announce,omitempty" since:"2"`
}

// PoolStatus says how full a Pool is.
type PoolStatus struct {
	// Usage has an entry for each IP family in the Pool.
	Usage []PoolUsage `json:"usage,omitempty"`
	// Conditions has Exhausted.
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// PoolExhausted is the condition that is true while some family of the Pool has nothing left to give.
const PoolExhausted = "Exhausted"

// PoolUsage counts the cuts, or for endpoints the addresses, of one IP family.
type PoolUsage struct {
	// Family is IPv4 or IPv6.
	Family string `json:"family"`
	// Used is how many are held.
	Used int64 `json:"used"`
	// Free is how many can still be given, in decimal: IPv6 counts outgrow every integer type.
	Free string `json:"free"`
}
