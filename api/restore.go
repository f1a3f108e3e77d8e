package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ReasonFrozen means that the site was restored from a backup, and leaves the cluster alone until an operator has looked.
const ReasonFrozen = "Frozen"

// Review is how a restored site differs from what its hosts hold.
// +kubebuilder:object:generate=false
type Review struct {
	// Epoch is how many restores the site has been through. The two times are the last one's.
	Epoch       int         `json:"epoch"`
	BackupTaken metav1.Time `json:"backupTaken,omitzero"`
	Restored    metav1.Time `json:"restored,omitzero"`
	// Frozen is true from a restore until it is resumed.
	Frozen      bool         `json:"frozen"`
	Differences []Difference `json:"differences"`
}

// DifferenceKind is what a Difference is about.
type DifferenceKind string

// The kinds of Difference.
const (
	// UnknownCluster runs on hosts, and has no hosts in the store.
	UnknownCluster DifferenceKind = "UnknownCluster"
	// ChangedCluster is in the store, and is not what its hosts run.
	ChangedCluster DifferenceKind = "ChangedCluster"
	// SilentHosts have not reported since the restore.
	SilentHosts DifferenceKind = "SilentHosts"
	// UnknownHosts have a certificate of the site, and are not enrolled in the store.
	UnknownHosts DifferenceKind = "UnknownHosts"
	// MissingFiles belong to a Release or to Snapshots, and are not on the manager's disk.
	MissingFiles DifferenceKind = "MissingFiles"
	// OldTokens are suspended, since they may have been revoked after the backup.
	OldTokens DifferenceKind = "OldTokens"
	// StoppedOffboarding was under way at the backup, and does not go on by itself.
	StoppedOffboarding DifferenceKind = "StoppedOffboarding"
)

// Difference is one thing for an operator to look at after a restore.
// +kubebuilder:object:generate=false
type Difference struct {
	Kind DifferenceKind `json:"kind"`
	// Name is a cluster's namespace/name, a Release's version or a namespace.
	Name  string   `json:"name,omitempty"`
	Hosts []string `json:"hosts,omitempty"`
	// Found says what differs, and Next what to do about it.
	Found []string `json:"found"`
	Next  string   `json:"next"`
}
