package membership

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Term is one stretch of a manager's being a Member in one role. Once its Member is gone, its shares hold nothing, for ever.
type Term struct {
	Leader bool

	name string
	uid  types.UID
}

// Serve calls work once for each term, with a context that ends with the term. It returns when ctx has ended and work has returned.
func (s *Registration) Serve(ctx context.Context, work func(context.Context, Term)) {
	for ctx.Err() == nil {
		term := s.term(s.Store.Snapshot())
		during, end := context.WithCancel(ctx)
		sound, jumped := context.WithCancel(during)
		go s.watchClock(sound, jumped)
		go func() {
			defer end()
			for view := s.Store.Snapshot(); s.term(view) == term && during.Err() == nil; view = s.Store.Snapshot() {
				select {
				case <-view.Superseded():
				case <-during.Done():
				}
			}
		}()
		if term != (Term{}) {
			s.Log.Info("at work", "leader", term.Leader)
			work(sound, term)
		}
		<-during.Done()
	}
}

// watchClock stops a term's work at a jump of the clock. The store would refuse its commits, but it also keeps files by their dates.
func (s *Registration) watchClock(ctx context.Context, jumped func()) {
	defer jumped()
	_ = wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(context.Context) (bool, error) {
		return s.CheckClock != nil && s.CheckClock() != nil, nil
	})
}

// term is zero while the manager is not a Member.
func (s *Registration) term(view store.View) Term {
	if member := record.Members.Get(view, s.Name); member != nil && s.is(member) {
		return Term{Leader: member.Status.Leader, name: member.Name, uid: member.UID}
	}
	return Term{}
}

func (t Term) member(view store.View) *api.Member {
	if member := record.Members.Get(view, t.name); member != nil && member.UID == t.uid {
		return member
	}
	return nil
}

// Site is the leader's share: every key.
func (t Term) Site() controller.Share { return siteShare{t} }

type siteShare struct{ Term }

func (s siteShare) Holds(view store.View, _ string) bool {
	member := s.member(view)
	return member != nil && member.Status.Leader
}

func (siteShare) Moved(*store.Snapshot, store.Change) []string { return nil }

// Clusters is the share of Clusters' keys: those assigned to this manager and, for the leader, those assigned to none.
func (t Term) Clusters() controller.Share { return clusterShare{t} }

type clusterShare struct{ Term }

func (s clusterShare) Holds(view store.View, key string) bool {
	for member := range record.Members.All(view) {
		if _, listed := slices.BinarySearch(member.Status.Clusters, key); listed {
			return member.UID == s.uid
		}
	}
	return s.Site().Holds(view, key)
}

func (clusterShare) Moved(_ *store.Snapshot, change store.Change) []string {
	before, after, ok := record.Members.Changed(change)
	if !ok {
		return nil
	}
	return clustersOf(before).SymmetricDifference(clustersOf(after)).UnsortedList()
}

func clustersOf(member *api.Member) sets.Set[string] {
	if member == nil {
		return nil
	}
	return sets.New(member.Status.Clusters...)
}

// Hosts is the share of Hosts' names: those that this manager is the judge of.
func (t Term) Hosts() controller.Share { return hostShare{t} }

type hostShare struct{ Term }

func (s hostShare) Holds(view store.View, host string) bool {
	return s.member(view) != nil && record.JudgeOf(view, host) == s.name
}

func (s hostShare) Moved(view *store.Snapshot, change store.Change) (hosts []string) {
	if change.Kind == record.Links.Kind {
		return []string{change.Key}
	}
	if change.Kind == record.Members.Kind && change.After == nil && s.Leader {
		for link := range record.Links.All(view) {
			if link.Manager == change.Key {
				hosts = append(hosts, link.Name)
			}
		}
	}
	return hosts
}
