package api

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Backup schedules snapshots of a cluster's etcd.
type Backup struct {
	// Every is the time between snapshots, such as 6h. Without it, snapshots are taken only on request and before upgrades.
	Every metav1.Duration `json:"every,omitzero"`
	// Keep is how many snapshots of each cause are kept; by default 8.
	Keep int32 `json:"keep,omitempty"`
}

// Kept returns Keep, or its default.
func (b Backup) Kept() int { return int(cmp.Or(b.Keep, 8)) }

// ClusterBackedUp is present while spec.backup.every is set, and false when a snapshot is overdue.
const ClusterBackedUp = "BackedUp"

// ReasonSnapshotOverdue means that a snapshot was ordered and has not arrived.
const ReasonSnapshotOverdue = "SnapshotOverdue"
