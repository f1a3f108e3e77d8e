package protocol

import (
	"net/netip"

	"github.com/muster/muster/api"
)

// Report is the whole state of a host. An agent sends it on connecting and whenever it changes.
type Report struct {
	Facts api.HostFacts `json:"facts"`
	// Addresses are as in Peer. They are empty when the agent cannot tell, and then a failed check says why.
	Addresses []netip.Prefix `json:"addresses,omitempty"`
	// Network is nil until the agent has seen its host idle.
	Network *HostNetwork `json:"network,omitempty"`
	// Failed are the checks that keep the host out of placements.
	Failed []api.HostCheck `json:"failed,omitempty"`
	// Claim is the UID of the claim that the host holds on its disk, if any.
	Claim    string            `json:"claim,omitempty"`
	Progress *api.HostProgress `json:"progress,omitempty"`
	// Holding describes that claim's plan.
	Holding *Holding `json:"holding,omitempty"`
	// Directories is the number of that claim's local volumes on the disk, and nil until the agent has looked.
	Directories *int32 `json:"directories,omitempty"`
	// EtcdDisk is set while the disk under that claim's etcd runs short.
	EtcdDisk *EtcdDisk `json:"etcdDisk,omitempty"`
	// Wiped is the UID of the last claim that the host has erased.
	Wiped string `json:"wiped,omitempty"`
	// WipedFrom is the cluster, as namespace/name, that the host last erased.
	WipedFrom string `json:"wipedFrom,omitempty"`
	// Installed is the content of InstalledFile, if the host has one.
	Installed string `json:"installed,omitempty"`
	// Cached is the version of the Release that the host has fetched ahead.
	Cached       string                `json:"cached,omitempty"`
	Certificates *api.HostCertificates `json:"certificates,omitempty"`
	Upgrade      *api.HostUpgrade      `json:"upgrade,omitempty"`
	BGP          []api.BGPSession      `json:"bgp,omitempty"`
	// Cluster comes from a steward.
	Cluster *ClusterReport `json:"cluster,omitempty"`
}

// ClusterReport is a cluster as its steward sees it from inside.
type ClusterReport struct {
	// Plan is the digest of the steward's plan that this refers to.
	Plan string `json:"plan"`
	// Serving is true while the API answers.
	Serving bool `json:"serving,omitempty"`
	// Usable is true once pods can be made, and Settled once all that the plan asks of the steward is done.
	Usable  bool `json:"usable,omitempty"`
	Settled bool `json:"settled,omitempty"`
	// Broken is what keeps the cluster from working though its programs run, if anything.
	Broken string `json:"broken,omitempty"`
	// Problem is what the steward keeps failing at, if anything.
	Problem string       `json:"problem,omitempty"`
	Nodes   []NodeReport `json:"nodes,omitempty"`
	Apps    []AppReport  `json:"apps,omitempty"`
	// Balanced are the ports that LoadBalancer Services hold.
	Balanced []Port `json:"balanced,omitempty"`
	// Wishes is nil unless the steward has listed every Service.
	Wishes  *Wishes     `json:"wishes,omitempty"`
	Metrics AddOnReport `json:"metrics,omitzero"`
	Ingress AddOnReport `json:"ingress,omitzero"`
	// Manifests is how the template's add-ons are. It is zero without any, and from a steward that is too old to tell.
	Manifests AddOnReport `json:"manifests,omitzero"`
	// Load is nil unless a group has autoscale, and the steward knows every pod.
	Load *Load `json:"load,omitempty"`
	// Volumes is nil from a steward that is too old to count them.
	Volumes *VolumesReport `json:"volumes,omitempty"`
	// Overrides are the drains under this plan that ran out of time.
	Overrides []Override `json:"overrides,omitempty"`
	// Etcd is nil until the steward has looked under this plan.
	Etcd *EtcdReport `json:"etcd,omitempty"`
}

// Override is a drain that its timeout has ended.
type Override struct {
	Node string `json:"node"`
	// Why is what the drain was still waiting for.
	Why string `json:"why"`
}

// NodeReport is one Node object of a tenant cluster.
type NodeReport struct {
	Name  string `json:"name"`
	Ready bool   `json:"ready,omitempty"`
	// Why says what keeps the Node from being Ready, or from leaving.
	Why      string         `json:"why,omitempty"`
	PodCIDRs []netip.Prefix `json:"podCIDRs,omitempty"`
	// Drained is true once a drain that was ordered has finished, or has run out of time.
	Drained bool `json:"drained,omitempty"`
}

// StepWiping is the step of a host that is carrying out a Wipe.
const StepWiping = "wiping"
