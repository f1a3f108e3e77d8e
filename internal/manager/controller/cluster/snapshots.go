package cluster

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/rollout"
)

const (
	// snapshotGrace is how long an ordered snapshot may show no progress before it is overdue.
	snapshotGrace = 10 * time.Minute
	// mostScheduledAtOnce spreads out the snapshots that fall due together, as after the managers were down.
	mostScheduledAtOnce = 8
	// stallTime is how long an order that shows no progress counts towards that.
	stallTime = 30 * time.Second
)

// orderSnapshots orders the one that an upgrade or the schedule needs.
func (s *survey) orderSnapshots(next *record.Draft, outcome *rollout.Outcome, now time.Time) {
	if next.SavedFor != "" {
		if oldest, newest := next.Versions(); oldest == next.SavedFor && newest == oldest {
			next.SavedFor = ""
		}
	}
	if outcome.Snapshot {
		next.OrderSnapshot(api.SnapshotUpgrade, now)
		outcome.Doing += ", after a snapshot"
		if problem := s.etcd().SnapshotProblem; problem != "" {
			outcome.Blocker = rollout.Note{Reason: api.ReasonBlocked, Message: "the upgrade waits for a snapshot, which keeps failing: " + problem}
		}
	}
	wake := func(at time.Time) {
		if at.After(now) {
			outcome.Wake = earliest(outcome.Wake, at)
		}
	}
	if spec := s.cluster.InEffect(); !spec.Backup.SkipScheduled && s.awaitsSchedule() == nil && !spec.Paused && next.Restore == nil && next.Snapshot == nil {
		var due time.Time
		// One that a wrong clock has dated far ahead must not put off the next.
		if last := s.lastScheduled(); last != nil && last.CreationTimestamp.Sub(now) < max(spec.Backup.Interval(), time.Hour) {
			due = nextSlot(s.cluster.UID, spec.Backup.Interval(), last.CreationTimestamp.Time)
		}
		switch {
		case now.Before(due):
			wake(due)
		case due.IsZero() && !s.report.Usable:
		case record.SnapshotRoom(s.view, s.cluster.Namespace) != nil:
			wake(now.Add(time.Minute))
		case store.Ask(s.view, func(view store.View) bool { return isSiteBusy(view, s.cluster.Namespace, now) }):
			wake(now.Add(time.Second + offsetOf(s.cluster.UID, stallTime/2)))
		default:
			next.OrderSnapshot(api.SnapshotScheduled, now)
		}
	}
	if next.Snapshot != nil {
		wake(next.Snapshot.Since.Add(snapshotGrace))
	}
}

// awaitsSchedule holds the default schedule back until the site has the field that declines it.
func (s *survey) awaitsSchedule() error {
	if s.cluster.InEffect().Backup.Every.Duration != 0 {
		return nil
	}
	return record.AwaitsFormat(s.view, 2)
}

// nextSlot returns when the snapshot after one is due. Each cluster has its own times, one interval apart, so clusters that were made
// together do not stay together. The first such time is never more than an interval away.
func nextSlot(uid types.UID, every time.Duration, last time.Time) time.Time {
	offset := offsetOf(uid, every)
	// A Snapshot's time is rounded down to the second.
	return last.Add(time.Second - offset).Truncate(every).Add(every + offset)
}

func offsetOf(uid types.UID, within time.Duration) time.Duration {
	sum := fnv.New64a()
	_, _ = sum.Write([]byte(uid))
	return time.Duration(sum.Sum64() % uint64(within))
}

// isSiteBusy reports whether a scheduled snapshot must wait for others. Those of one namespace never hold up another's
// by themselves, however slow they are.
func isSiteBusy(view store.View, namespace string, now time.Time) bool {
	all, own := 0, 0
	for cluster, order := range record.OpenSnapshotOrders(view) {
		if order.Cause == api.SnapshotScheduled && now.Sub(order.Since) < stallTime {
			if all++; strings.HasPrefix(cluster, namespace+"/") {
				own++
			}
		}
	}
	return all >= mostScheduledAtOnce || own >= mostScheduledAtOnce/2
}

func (s *survey) lastScheduled() *api.Snapshot {
	if taken := record.SnapshotsOf(s.view, s.cluster, api.SnapshotScheduled); len(taken) > 0 {
		return taken[len(taken)-1]
	}
	return nil
}

func (s *survey) describeBackups(now time.Time) {
	order, last := s.orders.Snapshot, s.lastScheduled()
	var v verdict
	switch problem := s.etcd().SnapshotProblem; {
	case order != nil && (problem != "" || now.Sub(order.Since) >= snapshotGrace):
		v = verdict{reason: api.ReasonSnapshotOverdue, message: fmt.Sprintf("snapshot %s has not arrived from %s: %s. See `muster host logs %[2]s etcd`",
			order.Name, s.allocation.Steward, cmp.Or(problem, "it does not say why"))}
	case s.cluster.InEffect().Backup.SkipScheduled:
		meta.RemoveStatusCondition(&s.cluster.Status.Conditions, api.ClusterBackedUp)
		return
	case s.awaitsSchedule() != nil:
		v = verdict{reason: api.ReasonProgressing, message: "no snapshots are taken by default yet: " + s.awaitsSchedule().Error()}
	case s.cluster.Spec.Paused:
		v = verdict{reason: api.ReasonPaused, message: fmt.Sprintf("no snapshots are taken while the cluster is paused. Run `muster resume %s -n %s`", s.cluster.Name, s.cluster.Namespace)}
	case s.orders.Restore != nil:
		v = verdict{reason: api.ReasonProgressing, message: "no snapshots are taken until the restore has finished"}
	case record.SnapshotRoom(s.view, s.cluster.Namespace) != nil:
		v = verdict{reason: api.ReasonBlocked, message: "no scheduled snapshots are taken: " + record.SnapshotRoom(s.view, s.cluster.Namespace).Error()}
	case last == nil && s.report.Usable:
		v = verdict{reason: api.ReasonProgressing, message: "the first snapshot is under way, or waits for those of other clusters"}
	case last == nil:
		v = verdict{reason: api.ReasonProgressing, message: "the first snapshot is taken once the cluster is usable"}
	default:
		v = verdict{reason: api.ReasonReady, message: "the last scheduled snapshot is " + last.Name}
	}
	v.set(s.cluster, api.ClusterBackedUp)
}
