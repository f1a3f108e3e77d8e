package api

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Backup says when snapshots of a cluster's etcd are taken. A write that omits every or keep leaves it as it was.
type Backup struct {
	// Every is the time between scheduled snapshots; by default 6h.
	Every metav1.Duration `json:"every,omitzero"`
	// Keep is how many snapshots of each cause are kept; by default 8. A last snapshot stays until it is deleted.
	Keep int32 `json:"keep,omitempty"`
	// SkipScheduled declines scheduled snapshots. Those that exist stay.
	SkipScheduled bool `json:"skipScheduled,omitempty" since:"2"`
	// SkipLast declines the last snapshot, which the cluster's deletion takes so that it can be undone.
	SkipLast bool `json:"skipLast,omitempty" since:"2"`
}

// Interval returns Every, or its default.
func (b Backup) Interval() time.Duration { return cmp.Or(b.Every.Duration, 6*time.Hour) }

// Kept returns Keep, or its default.
func (b Backup) Kept() int { return int(cmp.Or(b.Keep, 8)) }

// ClusterBackedUp is true while the cluster has a scheduled snapshot and none is overdue. With spec.backup.skipScheduled it is absent.
const ClusterBackedUp = "BackedUp"

// ReasonSnapshotOverdue means that a snapshot was ordered and has not arrived.
const ReasonSnapshotOverdue = "SnapshotOverdue"

// ReasonNoLastSnapshot is that of the event which says why a deletion went on without a last snapshot.
const ReasonNoLastSnapshot = "NoLastSnapshot"
