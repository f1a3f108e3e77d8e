package cluster

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/rollout"
	"github.com/muster/muster/internal/text"
)

// snapshotGrace is how long an ordered snapshot may take before it is overdue.
const snapshotGrace = 10 * time.Minute

// finishRestore waits until the steward has cleared away the Nodes that only the snapshot had.
func (s *survey) finishRestore(next *record.Allocation) {
	if s.reportIsCurrent && s.report.Settled {
		next.Restore = nil
	}
}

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

// quorum counts a cluster whose API answers as having one, whatever a slow probe of its members found.
func (s *survey) quorum() verdict {
	healthy, others := s.observe(s.allocation).Quorum()
	hadOne := meta.FindStatusCondition(s.cluster.Status.Conditions, api.ClusterQuorum)
	switch {
	case s.allocation.Restore != nil:
		return verdict{reason: api.ReasonProgressing, message: "restoring etcd on " + s.allocation.Steward}
	case !record.IsConnected(record.Hosts.Get(s.view, s.allocation.Steward)):
		return verdict{reason: api.ReasonHostSilent, unknown: true, message: fmt.Sprintf(
			"no agent of an etcd member answers. If %s will not return, run `muster host replace` for each and then `muster restore --cluster %s`",
			text.List(append(healthy, others...)), s.cluster.Name)}
	case len(others) == 0:
		return verdict{reason: api.ReasonReady, message: "every member of etcd is healthy"}
	case len(healthy) > len(others) || s.report.Serving:
		return verdict{reason: api.ReasonReady, message: "etcd has a majority without " + text.List(others)}
	case hadOne == nil || hadOne.Reason == api.ReasonProgressing:
		return verdict{reason: api.ReasonProgressing, message: "etcd is starting"}
	}
	return verdict{reason: api.ReasonQuorumLost, message: fmt.Sprintf(
		"etcd has no majority. Bring back its hosts (%s). If their data is lost, run `muster restore --cluster %s`", text.List(s.controlPlanes()), s.cluster.Name)}
}
