package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// SiteConfigName is the name of the one SiteConfig.
const SiteConfigName = "default"

// SiteConfig holds what every cluster gets unless its own spec says otherwise. There is at most one, named default.
// The Secrets that it names reach every tenant's hosts, where tenants can read them.
// +kubebuilder:object:root=true
type SiteConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec holds the defaults.
	Spec SiteConfigSpec `json:"spec,omitzero"`
}

// SiteConfigList is a list of SiteConfigs.
// +kubebuilder:object:root=true
type SiteConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []SiteConfig `json:"items"`
}

// SiteConfigSpec holds the site's defaults for clusters.
type SiteConfigSpec struct {
	// Registries are as in a Cluster. Each Secret needs its namespace.
	Registries map[string]Registry `json:"registries,omitempty"`
	// Proxy is as in a Cluster. Its Secret needs its namespace.
	Proxy *Proxy `json:"proxy,omitempty"`
}
