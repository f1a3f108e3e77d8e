package fleet

import (
	"context"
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
	// The agent waits 30 s for its welcome. Giving up on a busy store much sooner would only cost both another handshake.
	ctx, cancel := context.WithTimeout(context.Background(), 25*time.Second)
	defer cancel()
	err := f.Store.Update(ctx, func(tx *store.Tx) error {
		if !s.isEnrolled(tx) || record.Members.Get(tx, f.Name) == nil {
			return store.ErrFenced
		}
		if err := s.noteRenews(tx); err != nil {
			return err
		}
		// Put would find the same, but only after encoding. When a manager restarts, every agent comes this way.
		if link := record.Links.Get(tx, s.host); link != nil && link.Manager == f.Name && link.Instance == s.instance {
			return nil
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

// noticeHost lets go of a host whose agent has gone to another manager. Should the agent be here after all,
// it connects again and so takes the Link back.
func (f *Fleet) noticeHost(host string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	// linked is read first, so the snapshot has the session's own Link.
	l := f.hosts[host]
	linked := l != nil && l.session != nil && l.session.linked.Load()
	view := f.Store.Snapshot()
	if linked && (!f.holdsLink(view, host) || !l.session.isEnrolled(view)) {
		go l.session.close()
	}
	f.settle(view, host)
}

// noticeManagers takes over the hosts of a manager that has gone, and tells the agents.
func (f *Fleet) noticeManagers(view store.View) {
	for host := range record.Hosts.All(view) {
		f.noticeHost(host.Name)
	}
	for _, s := range f.sessions() {
		f.tellManagers(s)
	}
}

func (f *Fleet) tellManagers(s *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var addresses []string
	for member := range record.Members.All(f.Store.Snapshot()) {
		addresses = append(addresses, member.Status.Address)
	}
	if s.since.Load() != 0 && len(addresses) > 0 && !slices.Equal(addresses, s.told) {
		s.told = addresses
		s.post(managersSlot, protocol.Down{Managers: addresses})
	}
}

// SetCutOff sends the agents to other managers while this one cannot reach the store. A lone manager keeps them.
func (f *Fleet) SetCutOff(cutOff bool) {
	if cutOff && len(f.Peers.Others()) > 0 {
		f.cutOff.Store(true)
		f.dropAgents()
	} else if f.cutOff.Load() {
		f.mu.Lock()
		defer f.mu.Unlock()
		// Their absence was this manager's doing, and is not held against them.
		for host, l := range f.hosts {
			if l.session == nil {
				f.await(host)
			}
		}
		f.cutOff.Store(false)
	}
}

func (f *Fleet) dropAgents() {
	for _, s := range f.sessions() {
		s.close()
	}
}
