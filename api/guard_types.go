package api

// ClusterGuards protect a cluster from mistakes, and a host's next tenant from the cluster.
type ClusterGuards struct {
	// DeletionProtection refuses the deletion of the cluster, and the removal of any of its worker groups.
	DeletionProtection bool `json:"deletionProtection,omitempty"`
	// Wipe says what becomes of a host that leaves the cluster.
	Wipe Wipe `json:"wipe,omitzero"`
}

// Wipe says what becomes of a host that leaves a cluster.
type Wipe struct {
	// Policy is reset, the default, or quarantine.
	Policy WipePolicy `json:"policy,omitempty"`
	// Paths are erased from each node, besides all that Muster put there. The system's own directories are refused.
	Paths []string `json:"paths,omitempty"`
	// Volumes is keep, the default: a host that holds data stays in the cluster. With erase it leaves like any other, and its data is lost.
	Volumes WipeVolumes `json:"volumes,omitempty" since:"2"`
}

// LeastWipe is the part of a Wipe that a Tenant can insist on.
type LeastWipe struct {
	// Policy is reset, the default, or quarantine.
	Policy WipePolicy `json:"policy,omitempty"`
	// Paths are erased from each node, besides the Cluster's own.
	Paths []string `json:"paths,omitempty"`
}

// WipeVolumes says whether a host that holds data may leave a cluster.
type WipeVolumes string

// The choices. Empty means VolumesKeep.
const (
	VolumesKeep  WipeVolumes = "keep"
	VolumesErase WipeVolumes = "erase"
)

// WipePolicy says whether a wiped host may go to another cluster.
type WipePolicy string

// The wipe policies. Empty means WipeReset.
const (
	// WipeReset erases the cluster from the host, which is then Available.
	WipeReset WipePolicy = "reset"
	// WipeQuarantine erases as much, and then holds the host back until it is enrolled afresh.
	WipeQuarantine WipePolicy = "quarantine"
)
