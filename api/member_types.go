package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Member is one running manager. Members are read only.
// +kubebuilder:object:root=true
type Member struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Status is what the manager does.
	Status MemberStatus `json:"status,omitzero"`
}

// MemberList is a list of Members.
// +kubebuilder:object:root=true
type MemberList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Member `json:"items"`
}

// MemberStatus is what a manager does.
type MemberStatus struct {
	// Address is the host and port that the manager serves on.
	Address string `json:"address"`
	// Leader is true for the one manager that places clusters and shares them out.
	Leader bool `json:"leader,omitempty"`
	// Clusters are those assigned to the manager, as namespace/name.
	Clusters []string `json:"clusters,omitempty"`
}
