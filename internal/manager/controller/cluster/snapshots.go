package cluster

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/rollout"
)

// snapshotGrace is how long an ordered snapshot may take before it is overdue.
const snapshotGrace = 10 * time.Minute

// orderSnapshots orders the one that an upgrade or the schedule needs.
func (s *survey) orderSnapshots(next *record.Allocation, outcome *rollout.Outcome, now time.Time) {
	if outcome.Snapshot {
		next.OrderSnapshot(api.SnapshotUpgrade, now)
		outcome.Doing += ", after a snapshot"
		if problem := s.etcd().SnapshotProblem; problem != "" {
			outcome.Blocker = rollout.Note{Reason: api.ReasonBlocked, Message: "the upgrade waits for a snapshot, which keeps failing: " + problem}
		}
	}
	wake := func(at time.Time) {
		if at.After(now) && (outcome.Wake.IsZero() || at.Before(outcome.Wake)) {
			outcome.Wake = at
		}
	}
	if every := s.cluster.Spec.Backup.Every.Duration; every > 0 && !s.cluster.Spec.Paused && next.Restore == nil {
		var due time.Time
		if last := s.lastScheduled(); last != nil {
			due = last.CreationTimestamp.Add(every)
		}
		if wake(due); !now.Before(due) && (!due.IsZero() || s.report.Usable) {
			next.OrderSnapshot(api.SnapshotScheduled, now)
		}
	}
	if next.Snapshot != nil {
		wake(next.Snapshot.Since.Add(snapshotGrace))
	}
}

func (s *survey) lastScheduled() *api.Snapshot {
	if taken := record.SnapshotsOf(s.view, s.cluster, api.SnapshotScheduled); len(taken) > 0 {
		return taken[len(taken)-1]
	}
	return nil
}

func (s *survey) describeBackups(now time.Time) {
	order, last := s.allocation.Snapshot, s.lastScheduled()
	var v verdict
	switch problem := s.etcd().SnapshotProblem; {
	case order != nil && (problem != "" || now.Sub(order.Since) >= snapshotGrace):
		v = verdict{reason: api.ReasonSnapshotOverdue, message: fmt.Sprintf("snapshot %s has not arrived from %s: %s. See `muster host logs %[2]s etcd`",
			order.Name, s.allocation.Steward, cmp.Or(problem, "it does not say why"))}
	case s.cluster.Spec.Backup.Every.Duration == 0:
		meta.RemoveStatusCondition(&s.cluster.Status.Conditions, api.ClusterBackedUp)
		return
	case s.cluster.Spec.Paused:
		v = verdict{reason: api.ReasonPaused, message: fmt.Sprintf("no snapshots are taken while the cluster is paused. Run `muster resume %s`", s.cluster.Name)}
	case last == nil:
		v = verdict{reason: api.ReasonProgressing, message: "the first snapshot is taken once the cluster is usable"}
	default:
		v = verdict{reason: api.ReasonReady, message: "the last scheduled snapshot is " + last.Name}
	}
	v.set(s.cluster, api.ClusterBackedUp)
}
