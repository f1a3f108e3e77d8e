package api

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// App is containers, replicas and published ports on a Cluster of the same namespace.
// +kubebuilder:object:root=true
type App struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is the app that the tenant wants.
	Spec AppSpec `json:"spec"`
	// Status is the app as it is. It is read only.
	Status AppStatus `json:"status,omitzero"`
}

// AppList is a list of Apps.
// +kubebuilder:object:root=true
type AppList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []App `json:"items"`
}

// AppSpec is the app that a tenant wants.
type AppSpec struct {
	// Cluster names the Cluster that runs the app.
	Cluster string `json:"cluster"`
	// Replicas is the number of pods; by default 1.
	Replicas *int32 `json:"replicas,omitempty"`
	// Containers run together in each pod.
	Containers []Container `json:"containers" patchStrategy:"merge" patchMergeKey:"name"`
}

// Container is one container of an App.
type Container struct {
	// Name tells the container from the app's others.
	Name string `json:"name"`
	// Image is the container's image.
	Image string `json:"image"`
	// Command replaces the image's entry point.
	Command []string `json:"command,omitempty"`
	// Requests are what the container is sure to get.
	Requests map[string]resource.Quantity `json:"requests,omitempty"`
	// Ports are what the container listens on.
	Ports []Port `json:"ports,omitempty"`
}

// Port is a port that a container listens on.
type Port struct {
	// Port is the container's port.
	Port int32 `json:"port"`
	// Protocol is TCP, the default, or UDP.
	Protocol Protocol `json:"protocol,omitempty"`
	// Scope is pod, cluster, site or public.
	Scope Scope `json:"scope,omitempty"`
}

// AppStatus is an app as it is.
type AppStatus struct {
	// Endpoints are the addresses that the app can be reached at.
	Endpoints []AppEndpoint `json:"endpoints,omitempty"`
	// Conditions has Ready.
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// AppEndpoint is one way to reach one port of an App.
type AppEndpoint struct {
	// Scope says from where the address can be reached.
	Scope Scope `json:"scope"`
	// Address is an IP address.
	Address string `json:"address"`
	// Port is the port at that address.
	Port int32 `json:"port"`
	// ContainerPort is the port that it leads to.
	ContainerPort int32 `json:"containerPort"`
	// Protocol is TCP or UDP.
	Protocol Protocol `json:"protocol"`
}
