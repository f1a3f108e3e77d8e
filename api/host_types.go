package api

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Host is one machine of the site.
// +kubebuilder:object:root=true
type Host struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is what the operator says about the machine.
	Spec HostSpec `json:"spec,omitzero"`
	// Status is what Muster knows about the machine. It is read only.
	Status HostStatus `json:"status,omitzero"`
}

// HostList is a list of Hosts.
// +kubebuilder:object:root=true
type HostList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Host `json:"items"`
}

// HostSpec is what the operator says about a machine.
type HostSpec struct {
	// Address is the IP address that other hosts reach this one at. By default the agent finds it.
	Address string `json:"address,omitempty"`
	// Unschedulable keeps the host out of new placements. A cluster that holds it keeps it.
	Unschedulable bool `json:"unschedulable,omitempty"`
	// Drain empties the host's Node and keeps it empty, for planned work. Repair leaves such a host alone.
	Drain bool `json:"drain,omitempty"`
	// Tenant reserves the host for that namespace. A cluster of another namespace that holds it keeps it.
	Tenant string `json:"tenant,omitempty" since:"2"`
	// BMC controls the machine's power.
	BMC *BMC `json:"bmc,omitempty"`
	// Boot says how the machine boots the installer.
	Boot HostBoot `json:"boot,omitzero" since:"2"`
	// OS says what Muster installs on the machine, and on which disk.
	OS HostOS `json:"os,omitzero" since:"2"`
	// Network is set up on a machine that Muster installs; by default DHCP.
	Network HostUplink `json:"network,omitzero" since:"2"`
}

// BMC says how to reach a machine's management controller.
type BMC struct {
	// Address is a Redfish or IPMI address, such as redfish://10.0.9.7/redfish/v1/Systems/1 or ipmi://10.0.9.7.
	Address string `json:"address"`
	// Credentials names a Secret with the keys username and password.
	Credentials SecretRef `json:"credentials,omitzero"`
	// TLS says how to trust a Redfish BMC. By default the manager's system CAs must vouch for it.
	TLS BMCTLS `json:"tls,omitzero"`
}

// BMCTLS is one way to trust a BMC's certificate. Set at most one field.
type BMCTLS struct {
	// Fingerprint pins the certificate, as sha256: followed by 64 hexadecimal digits.
	Fingerprint string `json:"fingerprint,omitempty"`
	// CARef names a Secret whose key ca.crt holds the CA.
	CARef *SecretRef `json:"caRef,omitempty"`
	// Insecure accepts any certificate.
	Insecure bool `json:"insecure,omitempty"`
}

// SecretRef names a Secret in any namespace.
type SecretRef struct {
	// Namespace is the Secret's namespace; "default" when empty.
	Namespace string `json:"namespace,omitempty"`
	// Name is the Secret's name.
	Name string `json:"name"`
}

// HostPhase is where a host stands between its owners.
type HostPhase string

// The phases of a host.
const (
	// HostDiscovered has booted from the network unasked, and waits for `muster host accept`.
	HostDiscovered HostPhase = "Discovered"
	// HostPending has no agent yet.
	HostPending HostPhase = "Pending"
	// HostErasing is having all its disks erased, and HostInstalling its operating system written.
	HostErasing    HostPhase = "Erasing"
	HostInstalling HostPhase = "Installing"
	// HostAvailable is enrolled and belongs to no cluster. It may be switched off.
	HostAvailable HostPhase = "Available"
	// HostClaimed belongs to a cluster.
	HostClaimed HostPhase = "Claimed"
	// HostWiping has left its cluster and is erasing it.
	HostWiping HostPhase = "Wiping"
	// HostQuarantined has left its cluster but is silent, so its wipe is not confirmed; or it is held back, as after an erase that failed.
	HostQuarantined HostPhase = "Quarantined"
)

// PowerState is a machine's power as its BMC last reported it; empty when unknown.
type PowerState string

// The power states.
const (
	PowerOn  PowerState = "On"
	PowerOff PowerState = "Off"
)

// The conditions of a Host.
const (
	// HostConnected is true while the agent's stream is alive.
	HostConnected = "Connected"
	// HostChecksPassed is false when a check found something that would break a node.
	HostChecksPassed = "ChecksPassed"
	// HostClockInSync is false when the host's clock is more than a minute from the manager's.
	HostClockInSync = "ClockInSync"
	// HostBMCReady is true when the last call to the BMC worked. A host without a BMC lacks it.
	HostBMCReady = "BMCReady"
)

// ReasonBadCredentials on HostBMCReady means that the Secret is missing or empty, or that the BMC refused it.
const ReasonBadCredentials = "BadCredentials"

// The labels that Muster keeps on a claimed Host. Users cannot set them.
const (
	LabelCluster   = "muster.dev/cluster"
	LabelNamespace = "muster.dev/namespace"
	LabelGroup     = "muster.dev/group"
)

// HostStatus is what Muster knows about a machine.
type HostStatus struct {
	// Phase is Discovered, Pending, Erasing, Installing, Available, Claimed, Wiping or Quarantined.
	Phase HostPhase `json:"phase,omitempty"`
	// Address is the address in use: spec.address, or else the one that the agent found.
	Address string `json:"address,omitempty"`
	// Addresses are that address and one of the other IP family on the same interface, with their prefix lengths.
	Addresses []string `json:"addresses,omitempty"`
	// Network is what the host found around it before it served a tenant. No cluster gets any of these addresses.
	Network HostNetwork `json:"network,omitzero"`
	// Claim is the cluster that holds the host, until its wipe is confirmed.
	Claim *HostClaim `json:"claim,omitempty"`
	// LastServed is whom the host has worked for since it was last cleared. It goes to nobody else. Tenants do not see it.
	LastServed *LastServed `json:"lastServed,omitempty"`
	// Progress is how far the agent has come with the claim or the wipe.
	Progress *HostProgress `json:"progress,omitempty"`
	// BGP has the host's sessions, while its cluster has addresses that go by BGP.
	BGP []BGPSession `json:"bgp,omitempty"`
	// Volumes is the cluster's data that only this host has.
	Volumes HostVolumes `json:"volumes,omitzero"`
	// Facts come from the agent, or from the installer.
	Facts HostFacts `json:"facts,omitzero"`
	// OS is what Muster has installed.
	OS *InstalledOS `json:"os,omitempty"`
	// LastErase is when and how Muster last erased every disk.
	LastErase *Erasure `json:"lastErase,omitempty"`
	// CachedRelease is the Release whose files the idle host already holds.
	CachedRelease string `json:"cachedRelease,omitempty"`
	// Certificates is how those of the host's programs stand.
	Certificates *HostCertificates `json:"certificates,omitempty"`
	// Upgrade is how the last upgrade of the host's agent ended.
	Upgrade *HostUpgrade `json:"upgrade,omitempty"`
	// Power is On or Off, as the BMC last reported.
	Power PowerState `json:"power,omitempty"`
	// Conditions are Connected, ChecksPassed, ClockInSync, BMCReady and Installed.
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type"`
}

// HostNetwork has the addresses that a host depends on.
type HostNetwork struct {
	// Routers are the next hops of its routes.
	Routers []string `json:"routers,omitempty"`
	// Managers are the addresses at which it knows the managers.
	Managers []string `json:"managers,omitempty"`
	// Resolvers are the name servers that it asks.
	Resolvers []string `json:"resolvers,omitempty"`
	// OtherAddresses are its own, besides status.addresses.
	OtherAddresses []string `json:"otherAddresses,omitempty"`
}

// LastServed is the tenant whose files may still be on a host.
type LastServed struct {
	// Namespace is that of the cluster that the host left.
	Namespace string `json:"namespace,omitempty"`
	// TenantUID is that of the namespace's Tenant, if it had one. A later Tenant of the same name is another.
	TenantUID string `json:"tenantUID,omitempty"`
	// Mixed means that the host has, or may have, served another tenant too. It then goes to nobody.
	Mixed bool `json:"mixed,omitempty"`
}

// HostClaim is a host's place in a cluster.
type HostClaim struct {
	// UID tells this claim from every earlier and later one on the host.
	UID string `json:"uid"`
	// Cluster is the holder, as namespace/name.
	Cluster string `json:"cluster"`
	// Group is the group that the host serves in.
	Group string `json:"group"`
	// Standby is true for a host that is held ready and runs nothing.
	Standby bool `json:"standby,omitempty"`
	// PodCIDRs are the node's blocks, one for each IP family.
	PodCIDRs []string `json:"podCIDRs,omitempty"`
	// TenantUID is that of the Tenant that the host works for, if there is one.
	TenantUID string `json:"tenantUID,omitempty"`
	// Drain is true while the tenant has the host drained. That ends with the claim.
	Drain bool `json:"drain,omitempty"`
	// Departure is Draining, Surplus, Replaced or Covered for a host that its group no longer counts.
	Departure Departure `json:"departure,omitempty"`
}

// Departure is why a claimed host is no longer counted in its group.
type Departure string

// The departures. All but the first last for as long as the host holds data.
const (
	// DepartureDraining is on its way to be wiped.
	DepartureDraining Departure = "Draining"
	// DepartureSurplus has no place in the spec. It gets one back if the group grows, or has an empty host that can go instead.
	DepartureSurplus Departure = "Surplus"
	// DepartureReplaced has a successor, at an operator's wish.
	DepartureReplaced Departure = "Replaced"
	// DepartureCovered is dead, and has a successor until it returns.
	DepartureCovered Departure = "Covered"
)

// HostVolumes is the data that only one host has, as last reported.
type HostVolumes struct {
	// Count is the number of bound or retained PersistentVolumes that are tied to the host alone.
	Count int32 `json:"count,omitempty"`
	// Names has the first few: a PersistentVolumeClaim as namespace/name, and a retained PersistentVolume by its own name.
	Names []string `json:"names,omitempty"`
	// Directories is the number of local volumes that the agent finds on the disk.
	Directories int32 `json:"directories,omitempty"`
	// Discarded is how many of those wait to be erased, since their claims were deleted.
	Discarded int32 `json:"discarded,omitempty"`
	// Unknown is true while the cluster's agents are too old to say, and from a restore of the site until they have said. The host then counts as holding data.
	Unknown bool `json:"unknown,omitempty"`
}

// HostProgress is how far an agent has come with its plan.
type HostProgress struct {
	// Step is what the agent is doing, such as "starting etcd".
	Step string `json:"step"`
	// Done is true once all that the plan names runs and is healthy.
	Done bool `json:"done,omitempty"`
	// Plan is the digest of the plan that this refers to.
	Plan string `json:"plan,omitempty"`
	// Problem is what keeps failing, if anything.
	Problem string `json:"problem,omitempty"`
	// Program is the supervised program that Problem is about. `muster host logs` reads its log.
	Program string `json:"program,omitempty"`
}

// HostFacts describe a machine as its agent sees it.
type HostFacts struct {
	// Architecture is amd64 or arm64.
	Architecture string `json:"architecture,omitempty"`
	// CPU is the number of logical processors.
	CPU resource.Quantity `json:"cpu,omitzero"`
	// Memory is the size of the main memory.
	Memory resource.Quantity `json:"memory,omitzero"`
	// OS is the distribution's name.
	OS string `json:"os,omitempty"`
	// Kernel is the kernel's release.
	Kernel string `json:"kernel,omitempty"`
	// AgentVersion is the version of Muster that the host runs.
	AgentVersion string `json:"agentVersion,omitempty"`
	// Lacks are the programs of a container runtime that are not installed, such as runc or cni/bridge.
	// The host becomes a node only under a Release that has them.
	Lacks []string `json:"lacks,omitempty"`
	// Vendor is the machine's maker.
	Vendor string `json:"vendor,omitempty"`
	// Model is the maker's name for it.
	Model string `json:"model,omitempty"`
	// Serial is its serial number.
	Serial string `json:"serial,omitempty"`
	// Disks are its block devices.
	Disks []Disk `json:"disks,omitempty"`
	// NICs are its network cards.
	NICs []NIC `json:"nics,omitempty"`
	// Accelerators are its GPUs and the like.
	Accelerators []Accelerator `json:"accelerators,omitempty"`
}
