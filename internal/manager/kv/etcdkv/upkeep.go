package etcdkv

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/manager/kv"
)

const (
	maxVoters = 5
	// calmBytes is the most that is written between two rounds of chores once a burst is over.
	calmBytes = 256 << 10
	// defragmentAbove is the least waste that is worth the pause of copying the live data.
	defragmentAbove = 32 << 20
)

// keepUp does what an operator of etcd would.
func (m *Embedded) keepUp(ctx context.Context) {
	chores := []struct {
		title string
		do    func(context.Context) error
	}{
		{"publish this member's address", m.publishAddress},
		{"promote a member", m.promote},
		{"compact the store", m.compactAfterBurst()},
		{"defragment the store", m.defragment},
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for _, chore := range chores {
			if err := chore.do(ctx); err != nil && ctx.Err() == nil {
				m.config.Log.Warn("cannot "+chore.title+" yet", "error", err)
			}
		}
	}, time.Second)
}

// publishAddress follows a manager that has moved, or whose data is from a time when it had no peers.
func (m *Embedded) publishAddress(ctx context.Context) error {
	id, want := m.etcd.Server.MemberID(), []string{peerURL(m.config.Address)}
	if own := m.etcd.Server.Cluster().Member(id); own == nil || slices.Equal(own.PeerURLs, want) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, err := m.client.MemberUpdate(ctx, uint64(id), want)
	return err
}

// promote is the leader's job. It decides anew each time, so a promotion whose reply was lost is seen to be done.
func (m *Embedded) promote(ctx context.Context) error {
	server := m.etcd.Server
	var started []surveyed
	for _, member := range server.Cluster().Members() {
		started = append(started, surveyed{Server: kv.Server{Votes: !member.IsLearner, Healthy: member.IsStarted()}})
	}
	if server.Leader() != server.MemberID() || len(promotable(started, 0)) == 0 {
		return nil
	}
	applied := server.AppliedIndex()
	if servers, err := m.survey(ctx); err != nil || len(promotable(servers, applied)) == 0 {
		return err
	}
	return m.change(ctx, func(ctx context.Context, servers []surveyed) error {
		for _, s := range promotable(servers, applied) {
			if _, err := m.client.MemberPromote(ctx, s.id); err != nil {
				return err
			}
			m.config.Log.Info("a member of the store now votes", "member", s.label())
		}
		return nil
	})
}

// promotable returns the learners that have caught up and would bring the voters to the next odd number.
// An even number survives no more failures than the odd one below it, and two survive fewer than one.
func promotable(servers []surveyed, applied uint64) []surveyed {
	var ready []surveyed
	voters := 0
	for _, s := range servers {
		if s.Votes {
			voters++
		} else if s.Healthy && s.applied >= applied {
			ready = append(ready, s)
		}
	}
	if need := 1 + voters%2; voters < maxVoters && len(ready) >= need {
		return ready[:need]
	}
	return nil
}

// compactAfterBurst returns the chore that drops the history of this member's writes once they have calmed down.
// The database is mapped into memory, and a start reads all of it.
func (m *Embedded) compactAfterBurst() func(context.Context) error {
	var seen, compacted int64
	return func(ctx context.Context) error {
		before := seen
		if seen = m.local.written.Load(); seen-before > calmBytes || seen-compacted < max(2*m.space.leastHistory, m.Space().InUse/4) {
			return nil
		}
		compacted = seen
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		return m.dropHistory(ctx)
	}
}

// defragment gives back the space that compaction has freed, once that is most of the file. etcd holds the whole file
// against its quota, so near that it does so sooner.
func (m *Embedded) defragment(context.Context) error {
	file := m.etcd.Server.Backend()
	used, quota := file.SizeInUse(), m.config.Quota
	if waste := file.Size() - used; waste < max(used, defragmentAbove) && (file.Size() < quota/4*3 || waste < quota/8) {
		return nil
	}
	return m.etcd.Server.Defragment()
}
