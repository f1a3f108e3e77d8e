package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/clock"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

const (
	// silencePatience is how long a deletion waits for an agent that has only just fallen silent, as one does that restarts.
	silencePatience = 15 * time.Second
	// failurePatience is how long it waits for a snapshot that fails.
	failurePatience = 30 * time.Second
	// lastShelfLife is how long a last snapshot stands. A cluster whose deletion was held up after it may have been in use since.
	lastShelfLife = 2 * time.Minute
)

// awaitLastSnapshot comes before a deleted cluster's first wipe. It may change next, which its caller stores.
// While it returns a verdict with a reason no host is wiped, and it is called again at wake or on any change.
func awaitLastSnapshot(tx *store.Tx, cluster *api.Cluster, next *record.Draft, now time.Time) (waiting verdict, wake time.Time, err error) {
	taken := record.SnapshotsOf(tx, cluster, api.SnapshotLast)
	if len(taken) > 0 && next.Snapshot == nil && now.Sub(taken[len(taken)-1].CreationTimestamp.Time).Abs() < lastShelfLife {
		return verdict{}, time.Time{}, nil
	}
	s := newSurvey(tx, cluster, record.AllocationFor(tx, cluster))
	obstacle, until := s.orderLastSnapshot(next, now)
	if now.Before(until) {
		return verdict{reason: api.ReasonDeleting, message: cmp.Or(obstacle, "taking a last snapshot on "+next.Steward) +
			". To go on without one, set spec.backup.skipLast"}, until, nil
	}
	next.Snapshot = nil
	remains := "No snapshot of it remains"
	if older := record.SnapshotsNamed(tx, cluster.Namespace, cluster.Name); len(older) > 0 {
		newest := older[len(older)-1]
		remains = fmt.Sprintf("The newest that remains is %s, of %s", newest.Name, newest.CreationTimestamp.UTC().Format(time.RFC3339))
	}
	return verdict{}, time.Time{}, record.AddEvent(tx, "Cluster", cluster, record.Event{
		Warning: !cluster.InEffect().Backup.SkipLast, Reason: api.ReasonNoLastSnapshot,
		Message: fmt.Sprintf("no last snapshot was taken: %s. %s", cmp.Or(obstacle, "nothing of it arrived for "+snapshotGrace.String()), remains),
	})
}

// orderLastSnapshot returns what is in the way of one, if anything, and how long to wait for it.
func (s *survey) orderLastSnapshot(next *record.Draft, now time.Time) (obstacle string, until time.Time) {
	switch {
	case s.cluster.InEffect().Backup.SkipLast:
		return "spec.backup.skipLast declines it", now
	case !s.hasRun():
		return "the cluster never came up", now
	}
	// Time for which the managers were down is not held against the cluster.
	var since time.Time
	for manager := range record.Members.All(s.view) {
		if joined := manager.CreationTimestamp.Time; !clock.IsAhead(joined, now) {
			since = later(since, joined)
		}
	}
	steward := next.Steward
	if claim := next.ClaimOn(steward); claim == nil || !claim.EtcdPhase().RunsEtcd() || !record.IsConnected(record.Hosts.Get(s.view, steward)) {
		if heard := s.lastHeard(); !clock.IsAhead(heard, now) {
			since = later(since, heard)
		}
		return "no agent of an etcd member answers", since.Add(silencePatience)
	}
	if unverified := record.UnverifiedHosts.Get(s.view, steward); unverified != nil && unverified.Heard && (unverified.Holding == nil || unverified.Holding.Claim != next.ClaimOn(steward).UID) {
		return "host " + steward + " has left the cluster since the backup that the site was restored from", now
	}
	// An order that is open may be for a snapshot that lacks the last writes.
	if next.Snapshot == nil || next.Snapshot.Cause != api.SnapshotLast || steward != s.allocation.Steward {
		next.Snapshot = nil
		next.OrderSnapshot(api.SnapshotLast, now)
	}
	since = later(since, next.Snapshot.Since)
	if problem := cmp.Or(record.SnapshotProblem(s.view, next.Allocation), s.problemOn(steward)); problem != "" {
		return fmt.Sprintf("the snapshot is in trouble on host %s: %s", steward, problem), since.Add(failurePatience)
	}
	return "", since.Add(snapshotGrace)
}

// hasRun is false until the cluster's etcd has first had a majority.
func (s *survey) hasRun() bool {
	quorum := meta.FindStatusCondition(s.cluster.Status.Conditions, api.ClusterQuorum)
	hasHealthyMember := slices.ContainsFunc(s.etcd().Members, func(m protocol.EtcdMember) bool { return m.Healthy })
	return record.EtcdHasRun(s.view, s.allocation) || s.report.Serving || hasHealthyMember ||
		record.Observations.Get(s.view, s.allocation.Name) != nil && quorum != nil && (quorum.Reason != api.ReasonProgressing || s.orders.Restore != nil)
}

// lastHeard returns when the last of the control plane's agents fell silent.
func (s *survey) lastHeard() (heard time.Time) {
	for _, name := range s.controlPlanes() {
		if host := record.Hosts.Get(s.view, name); host != nil && !record.IsConnected(host) {
			if connected := meta.FindStatusCondition(host.Status.Conditions, api.HostConnected); connected != nil {
				heard = later(heard, connected.LastTransitionTime.Time)
			}
		}
	}
	return heard
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
