package api

// The conditions about the room that a cluster's etcd has.
const (
	// ClusterEtcdHasRoom is false once etcd nears its quota, or a member's disk runs short.
	ClusterEtcdHasRoom = "EtcdHasRoom"
	// HostEtcdDiskHasRoom is false while the disk under a control-plane host's etcd runs short. Otherwise it is absent.
	HostEtcdDiskHasRoom = "EtcdDiskHasRoom"
)

// The reasons of conditions about a cluster's etcd.
const (
	// ReasonEtcdFillingUp means that etcd still takes writes, and is near its quota.
	ReasonEtcdFillingUp = "EtcdFillingUp"
	// ReasonEtcdFull means that etcd has raised its NOSPACE alarm, and takes only reads and deletions.
	ReasonEtcdFull = "EtcdFull"
	// ReasonEtcdCorrupt means that etcd has raised its CORRUPT alarm, and serves nothing.
	ReasonEtcdCorrupt = "EtcdCorrupt"
	// ReasonDiskLow means that a member's disk has no room for the copy that a defragmentation makes.
	ReasonDiskLow = "DiskLow"
	// ReasonDiskFull means that a member's disk has no room for etcd's log.
	ReasonDiskFull = "DiskFull"
	// ReasonAddressChanged means that etcd lacks a majority since members' hosts have other addresses.
	ReasonAddressChanged = "AddressChanged"
)

// RejoinRequest asks for a host to join its cluster again, in place.
// +kubebuilder:object:generate=false
type RejoinRequest struct {
	// Address picks one of the host's addresses. By default a host that has lost its own gets the one that its agent finds.
	Address string `json:"address,omitempty"`
}

// RejoinResult says what a RejoinRequest has set going. It is empty if the host needs nothing.
// +kubebuilder:object:generate=false
type RejoinResult struct {
	// Addresses are set if the cluster now knows the host by these, in the place of others.
	Addresses []string `json:"addresses,omitempty"`
	// FreshEtcdData is true if the host's etcd member is made anew, from the others.
	FreshEtcdData bool `json:"freshEtcdData,omitempty"`
}
