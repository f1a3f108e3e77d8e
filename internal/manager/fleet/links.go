package fleet

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// takeLink makes this manager the host's judge. It also brings the store up to its head,
// so that an agent that changes managers never gets an older plan than it had.
func (f *Fleet) takeLink(s *session) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	err := f.Store.Update(ctx, func(tx *store.Tx) error {
		if !s.isEnrolled(tx) || record.Members.Get(tx, f.Name) == nil {
			return store.ErrFenced
		}
		if err := s.noteRenews(tx); err != nil {
			return err
		}
		return record.Links.Put(tx, &record.Link{ObjectMeta: metav1.ObjectMeta{Name: s.host}, Manager: f.Name, Instance: s.instance})
	})
	s.linked.Store(err == nil)
	return err
}

func (f *Fleet) holdsLink(view store.View, host string) bool {
	link := record.Links.Get(view, host)
	return link != nil && link.Manager == f.Name
}

// noticeLink lets go of a host whose agent has gone to another manager. Should the agent be here after all,
// it connects again and so takes the Link back.
func (f *Fleet) noticeLink(host string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	l := f.hosts[host]
	switch {
	case l == nil || (l.session != nil && !l.session.linked.Load()) || f.holdsLink(f.Store.Snapshot(), host):
	case l.session != nil:
		go l.session.close()
	default:
		delete(f.hosts, host)
	}
}

// noticeManagers tells the agents, and forgets the hosts that another manager now judges, so that they get a new grace period if they return.
func (f *Fleet) noticeManagers() {
	view := f.Store.Snapshot()
	f.forget(func(host string) bool { return record.JudgeOf(view, host) != f.Name })
	for _, s := range f.sessions() {
		if s.linked.Load() {
			go f.tellManagers(s)
		}
	}
}

// forget drops what is known of those hosts without a stream that match.
func (f *Fleet) forget(match func(host string) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.hosts, func(host string, l *link) bool { return l.session == nil && match(host) })
}

func (f *Fleet) tellManagers(s *session) {
	s.telling.Lock()
	defer s.telling.Unlock()
	var addresses []string
	for member := range record.Members.All(f.Store.Snapshot()) {
		addresses = append(addresses, member.Status.Address)
	}
	if len(addresses) > 0 && !slices.Equal(addresses, s.told) {
		s.told = addresses
		s.stream.Send(protocol.Down{Managers: addresses})
	}
}

// SetCutOff sends the agents to other managers while this one cannot reach the store. A lone manager keeps them.
func (f *Fleet) SetCutOff(cutOff bool) {
	if cutOff && len(f.Peers.Others()) > 0 {
		f.cutOff.Store(true)
		f.dropAgents()
	} else if f.cutOff.Load() {
		// Their absence was this manager's doing, and is not held against them.
		f.forget(func(string) bool { return true })
		f.cutOff.Store(false)
	}
}

func (f *Fleet) dropAgents() {
	for _, s := range f.sessions() {
		s.close()
	}
}
