package api

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Cluster is a tenant's Kubernetes cluster.
// +kubebuilder:object:root=true
type Cluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is the cluster that the tenant wants.
	Spec ClusterSpec `json:"spec"`
	// Status is the cluster as it is. It is read only.
	Status ClusterStatus `json:"status,omitzero"`
}

// ClusterList is a list of Clusters.
// +kubebuilder:object:root=true
type ClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Cluster `json:"items"`
}

// ClusterSpec is the cluster that a tenant wants.
type ClusterSpec struct {
	// Template names a ClusterTemplate, which supplies the fields that are left out here.
	Template string `json:"template,omitempty" since:"2"`
	// Version names a Release, such as v1.34.3. By default it is the newest when the cluster is made. Changing it upgrades the cluster.
	Version string `json:"version,omitempty"`
	// ControlPlane is the group, named control-plane, that runs etcd and the API. Its count is 1, 3 or 5.
	ControlPlane HostGroup `json:"controlPlane,omitzero"`
	// Workers are the groups that run pods. Without any, pods run on the control plane.
	Workers []WorkerGroup `json:"workers,omitempty" patchStrategy:"merge" patchMergeKey:"name"`
	// Gateways is the group, named gateways, that holds the cluster's address and forwards its ports.
	Gateways Gateways `json:"gateways,omitzero"`
	// JumpHost opens SSH on the cluster's address.
	JumpHost *JumpHost `json:"jumpHost,omitempty"`
	// Network holds the cluster's address ranges and its endpoint.
	Network Network `json:"network,omitzero"`
	// Ingress gives the cluster a default IngressClass and a GatewayClass.
	Ingress Ingress `json:"ingress,omitzero" since:"2"`
	// Metrics is builtin, which serves metrics.k8s.io with the Release's metrics-server unless the cluster has its own, or none.
	Metrics Provider `json:"metrics,omitempty" since:"2"`
	// Manifests are applied to the cluster, in order, as soon as its API answers.
	Manifests []Manifest `json:"manifests,omitempty"`
	// Rollout says how upgrades and other changes reach the hosts.
	Rollout Rollout `json:"rollout,omitzero"`
	// Maintenance says when they may begin.
	Maintenance Maintenance `json:"maintenance,omitzero" since:"2"`
	// ServiceAccounts publishes the issuer of the cluster's service-account tokens.
	ServiceAccounts ServiceAccounts `json:"serviceAccounts,omitzero" since:"2"`
	// Backup schedules snapshots of the cluster's etcd.
	Backup Backup `json:"backup,omitzero"`
	// Certificates says how long the programs' certificates last.
	Certificates Certificates `json:"certificates,omitzero"`
	// Paused stops scaling, repair, upgrades, rotation and scheduled snapshots where they are. The cluster runs on.
	Paused bool `json:"paused,omitempty"`

	ClusterOptions `json:",inline"`
	ClusterGuards  `json:",inline"`
}

// HostGroup says how many hosts a role needs, and which would do.
type HostGroup struct {
	// Count is the number of active hosts. It may be left out where a template gives it. With autoscale it is the number to start with.
	Count int32 `json:"count" optional:"true"`
	// Autoscale has a group of workers grow for pending pods, and give needless hosts back.
	Autoscale *Autoscale `json:"autoscale,omitempty" since:"2"`
	// Standby is the number of further hosts that are claimed, hold the release files and run nothing.
	Standby int32 `json:"standby,omitempty"`
	// Selector limits the group to hosts with these labels.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// Minimum limits the group to hosts of at least this size.
	Minimum Minimum `json:"minimum,omitzero"`
	// Spread spreads the group, active and standby hosts together, over the values of a label.
	Spread *Spread `json:"spread,omitempty"`
	// Image limits the group to hosts that Muster has installed, and has them run this Image. Changing it reinstalls them in turn, and keeps their volumes.
	Image string `json:"image,omitempty" since:"2"`
	// Repair says what becomes of a dead host.
	Repair Repair `json:"repair,omitzero"`
	// RemoveFirst names the hosts that leave first when the group shrinks.
	RemoveFirst []string `json:"removeFirst,omitempty"`

	NodeOptions `json:",inline"`
}

// WorkerGroup is a named group of hosts that run pods.
type WorkerGroup struct {
	// Name tells the group from the cluster's others.
	Name string `json:"name"`

	HostGroup `json:",inline"`
}

// Minimum is the least that a host must have.
type Minimum struct {
	// CPU is a number of logical processors.
	CPU resource.Quantity `json:"cpu,omitzero"`
	// Memory is a size, such as 4Gi.
	Memory resource.Quantity `json:"memory,omitzero"`
}

// Spread spreads a group over failure domains.
type Spread struct {
	// Key is the label whose values are the domains. A host without it does not fit the group.
	Key string `json:"key"`
	// Max is the most hosts in one domain. Without it the group is as even as the pool allows.
	Max int32 `json:"max,omitempty"`
}

// Provider says who supplies a part of the cluster.
type Provider string

// The providers. Empty means ProviderBuiltin.
const (
	ProviderBuiltin Provider = "builtin"
	ProviderNone    Provider = "none"
)

// Network holds a cluster's address ranges and its endpoint.
type Network struct {
	// PodCIDRs pins the pod ranges, at most one for each IP family. By default they come from a Pool, or are 10.244.0.0/16 unless the hosts need an address there.
	PodCIDRs []string `json:"podCIDRs,omitempty"`
	// ServiceCIDRs pins the Service ranges, at most one for each IP family. By default they come from a Pool, or are 10.96.0.0/16 unless the hosts need an address there.
	ServiceCIDRs []string `json:"serviceCIDRs,omitempty"`
	// NodeMaskSize is the prefix length of each node's block; by default 24 and 64.
	NodeMaskSize MaskSize `json:"nodeMaskSize,omitzero"`
	// Endpoint says how clients reach the cluster's API.
	Endpoint Endpoint `json:"endpoint,omitzero"`
	// CNI is builtin, or none to bring your own.
	CNI Provider `json:"cni,omitempty"`
	// KubeProxy is builtin, or none when your CNI replaces it.
	KubeProxy Provider `json:"kubeProxy,omitempty"`
}

// MaskSize is a prefix length for each IP family.
type MaskSize struct {
	// IPv4 is the prefix length for IPv4.
	IPv4 int32 `json:"ipv4,omitempty"`
	// IPv6 is the prefix length for IPv6.
	IPv6 int32 `json:"ipv6,omitempty"`
}

// Manifest is Kubernetes YAML kept in a Secret of the cluster's namespace.
type Manifest struct {
	// Secret is the Secret's name.
	Secret string `json:"secret"`
	// Key picks one of its keys. By default all are applied, in the order of their names.
	Key string `json:"key,omitempty"`
}

// The conditions of a Cluster.
const (
	// ClusterReady is true when the endpoint answers, every active node is Ready, and pods get addresses and DNS.
	ClusterReady = "Ready"
	// ClusterRolledOut is true when the cluster is all that the spec of observedGeneration asks for.
	ClusterRolledOut = "RolledOut"
)

// The reasons of a Cluster's conditions.
const (
	// ReasonUnschedulable means that the site lacks hosts, addresses or a Release, and somebody must act.
	ReasonUnschedulable = "Unschedulable"
	// ReasonWaitingForHosts means that the cluster will fit once wipes under way have finished.
	ReasonWaitingForHosts = "WaitingForHosts"
	// ReasonProgressing means that hosts are at work.
	ReasonProgressing = "Progressing"
	// ReasonHostFailing means that a step keeps failing on a host.
	ReasonHostFailing = "HostFailing"
	// ReasonHostSilent means that a host's agent does not answer.
	ReasonHostSilent = "HostSilent"
	// ReasonDeleting means that the hosts are being wiped.
	ReasonDeleting = "Deleting"
	// ReasonReady goes with a true condition.
	ReasonReady = "Ready"
)

// FinalizerWipe keeps a deleted Cluster until each of its hosts is wiped or quarantined.
const FinalizerWipe = "muster.dev/wipe"

// ClusterStatus is a cluster as it is.
type ClusterStatus struct {
	// ObservedGeneration is the generation that the conditions are about. That also rises when effectiveSpec changes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Template is the revision that the cluster runs.
	Template *TemplatePin `json:"template,omitempty"`
	// EffectiveSpec is the spec with its template's fields, and the counts that autoscaling has chosen. Without either it is absent.
	EffectiveSpec *ClusterSpec `json:"effectiveSpec,omitempty"`
	// ServiceAccountIssuer is the URL that spec.serviceAccounts publishes.
	ServiceAccountIssuer string `json:"serviceAccountIssuer,omitempty"`
	// Version is the Release that the cluster runs. During an upgrade it is the oldest that a host still runs.
	Version string `json:"version,omitempty"`
	// UpgradingTo is the newest Release that a host runs, while that differs from Version.
	UpgradingTo string `json:"upgradingTo,omitempty"`
	// NeedsTenant is true once the cluster has belonged to a Tenant. It then gets hosts only while there is one, until an administrator changes its spec.
	NeedsTenant bool `json:"needsTenant,omitempty"`
	// Endpoint is the URL of the cluster's API.
	Endpoint string `json:"endpoint,omitempty"`
	// EndpointMode is the mode in use.
	EndpointMode EndpointMode `json:"endpointMode,omitempty"`
	// Addresses are where published ports are: the floating address, or else that of each host that forwards.
	Addresses []string `json:"addresses,omitempty"`
	// Announce is bgp if the floating address goes by that.
	Announce Announcement `json:"announce,omitempty"`
	// ServiceAddresses are those that LoadBalancer Services have to themselves.
	ServiceAddresses []ServiceAddress `json:"serviceAddresses,omitempty"`
	// IngressAddresses are where Ingresses, Gateways and Apps' host names are served.
	IngressAddresses []string `json:"ingressAddresses,omitempty"`
	// JumpHost says how to reach the jump host.
	JumpHost *JumpHostStatus `json:"jumpHost,omitempty"`
	// APIServers are the address and port of each API server.
	APIServers []string `json:"apiServers,omitempty"`
	// PodCIDRs are the pod ranges in use.
	PodCIDRs []string `json:"podCIDRs,omitempty"`
	// ServiceCIDRs are the Service ranges in use.
	ServiceCIDRs []string `json:"serviceCIDRs,omitempty"`
	// Groups counts each group's hosts.
	Groups []GroupStatus `json:"groups,omitempty"`
	// Drained are the hosts with spec.drain whose Nodes are empty.
	Drained []string `json:"drained,omitempty"`
	// Certificates says when the cluster's certificates expire.
	Certificates *CertificatesStatus `json:"certificates,omitempty"`
	// Conditions are Ready, RolledOut and Quorum, and at times others such as Repaired and BackedUp.
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// GroupStatus counts one group's hosts.
type GroupStatus struct {
	// Name is the group's name.
	Name string `json:"name"`
	// Active is the number of hosts that should be at work.
	Active int32 `json:"active"`
	// Ready is the number of those whose Node is Ready, or that forward.
	Ready int32 `json:"ready"`
	// Standby is the number of hosts held in reserve.
	Standby int32 `json:"standby,omitempty"`
	// Kept is the number of further hosts that stay only because they hold data.
	Kept int32 `json:"kept,omitempty"`
	// Mismatched is the number of active and standby hosts that no longer meet the group's selector or minimum.
	Mismatched int32 `json:"mismatched,omitempty"`
}
