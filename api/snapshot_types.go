package api

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Snapshot is a copy of a cluster's etcd, kept on the managers. It outlives its Cluster.
// Muster makes Snapshots; users read and delete them.
// +kubebuilder:object:root=true
type Snapshot struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Status says what the snapshot holds. It is read only.
	Status SnapshotStatus `json:"status,omitzero"`
}

// Compare orders the Snapshots of one cluster's name by age, the oldest first. Without serials, their times and resource versions decide.
func (s *Snapshot) Compare(other *Snapshot) int {
	if s.Status.Serial != 0 && other.Status.Serial != 0 && s.Status.Serial != other.Status.Serial {
		return cmp.Compare(s.Status.Serial, other.Status.Serial)
	}
	return cmp.Or(s.CreationTimestamp.Compare(other.CreationTimestamp.Time),
		cmp.Compare(len(s.ResourceVersion), len(other.ResourceVersion)), cmp.Compare(s.ResourceVersion, other.ResourceVersion))
}

// SnapshotList is a list of Snapshots.
// +kubebuilder:object:root=true
type SnapshotList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []Snapshot `json:"items"`
}

// SnapshotCause is why a snapshot was taken.
type SnapshotCause string

// The causes.
const (
	SnapshotScheduled SnapshotCause = "Scheduled"
	SnapshotRequested SnapshotCause = "Requested"
	SnapshotUpgrade   SnapshotCause = "Upgrade"
	// SnapshotLast is taken as its cluster is deleted, and is never pruned.
	SnapshotLast SnapshotCause = "Last"
)

// SnapshotStatus says what a snapshot holds.
type SnapshotStatus struct {
	// Cluster is the name of the Cluster that it was taken from.
	Cluster string `json:"cluster"`
	// ClusterUID tells that Cluster from others of its name.
	ClusterUID string `json:"clusterUID"`
	// Serial rises with each snapshot of a cluster of this name, and so keeps their order even if a clock was wrong.
	Serial int64 `json:"serial,omitempty"`
	// Cause is Scheduled, Requested, Upgrade or Last.
	Cause SnapshotCause `json:"cause"`
	// Version is the newest that the cluster's API servers ran.
	Version string `json:"version"`
	// ServiceCIDRs are the cluster's. A cluster that is restored from the snapshot must have the same.
	ServiceCIDRs []string `json:"serviceCIDRs"`
	// HasSpec is true if the snapshot also holds the Cluster, its Apps and the Secrets that they name, and so can bring back a deleted cluster.
	HasSpec bool `json:"hasSpec,omitempty"`
	// Digest names the file, which is etcd's own snapshot format under gzip.
	Digest string `json:"digest"`
	// Size is the file's, in bytes.
	Size int64 `json:"size"`
}

// SnapshotOrder names the Snapshot that a request will result in.
// +kubebuilder:object:generate=false
type SnapshotOrder struct {
	Name string `json:"name"`
}

// RestoreRequest asks for a cluster's etcd to be rebuilt. Set exactly one field.
// A cluster that was deleted is brought back: from Snapshot or, without any field, from its newest.
// +kubebuilder:object:generate=false
type RestoreRequest struct {
	// Snapshot names a Snapshot of the cluster's namespace.
	Snapshot string `json:"snapshot,omitempty"`
	// Member names the control-plane host whose data is kept, or is RestoreBestMember.
	Member string `json:"member,omitempty"`
}

// RestoreBestMember stands for the surviving member that has the most of etcd's log. No host can have this name.
const RestoreBestMember = "*"

// RestoreResult answers a RestoreRequest. It is empty unless the request brings back a deleted cluster.
// +kubebuilder:object:generate=false
type RestoreResult struct {
	// Snapshot names the one that the cluster comes back from.
	Snapshot string `json:"snapshot,omitempty"`
	// Notes say what comes back with it, and what differs from before.
	Notes []string `json:"notes,omitempty"`
}

// AnnotationRestoredFrom, on a Cluster that was brought back after its deletion, names the Snapshot.
const AnnotationRestoredFrom = "muster.dev/restored-from"
