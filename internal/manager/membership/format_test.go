package membership_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/membership"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// upgrade is a site that began at format 1.
type upgrade struct {
	*site
	// peers, if set, makes the store an embedded one with these members.
	peers    atomic.Pointer[[]kv.Server]
	diskFull atomic.Bool
}

type embeddedStore struct {
	kv.Backend
	kv.Group
	peers *atomic.Pointer[[]kv.Server]
}

func (e embeddedStore) Members(context.Context) ([]kv.Server, error) { return *e.peers.Load(), nil }

func inUpgrade(t *testing.T, story func(*upgrade)) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{T: t, backend: memkv.New()}
		s.must(store.Import(t.Context(), s.backend, store.Image{Format: 1, Revision: 1}))
		s.records = s.open(s.backend)
		story(&upgrade{site: s})
	})
}

func (u *upgrade) run(name string, format int) (stop func()) {
	link := u.backend.Client()
	config := membership.Config{Store: u.open(link), Backend: link, Name: name, Format: format, CutOff: func(bool) {}, Log: discard}
	if u.peers.Load() != nil {
		config.Backend = embeddedStore{Backend: link, peers: &u.peers}
	}
	ctx, cancel := context.WithCancel(u.Context())
	registration, err := membership.Join(ctx, config)
	u.must(err)
	var running sync.WaitGroup
	running.Go(func() { _ = registration.Keep(ctx) })
	running.Go(func() {
		registration.KeepFormat(ctx, func(context.Context, int) error {
			if u.diskFull.Load() {
				return errors.New("no space left")
			}
			return nil
		})
	})
	stop = func() { cancel(); running.Wait() }
	u.Cleanup(stop)
	return stop
}

func (u *upgrade) expectAfter(wait time.Duration, format int, member, says string) {
	u.Helper()
	time.Sleep(wait)
	view := u.view()
	if said := record.Members.Get(view, member).Annotations[api.AnnotationStore]; view.Format() != format || !strings.HasPrefix(said, says) {
		u.Fatalf("the store has format %d and %s says %q; want %d and %q", view.Format(), member, said, format, says)
	}
}

func TestTheFormatWaitsForTheOldestManagerAndABackup(t *testing.T) {
	inUpgrade(t, func(u *upgrade) {
		stopOld := u.run("muster-1_100", 1)
		u.run("new", 2)
		u.expectAfter(time.Hour, 1, "new", "format 1; 2 waits for muster-1_100 (upgrade it)")
		stopOld()
		u.expectAfter(time.Minute, 1, "new", "format 1; 2 waits for muster-1_100 (stopped")
		stopOld = u.run("muster-1_200", 1)
		u.expectAfter(time.Hour, 1, "new", "format 1; 2 waits for muster-1_200 (upgrade it)")
		stopOld()
		u.diskFull.Store(true)
		u.run("muster-1_300", 2)
		u.expectAfter(time.Minute, 1, "new", "format 1; 2 fails")
		u.diskFull.Store(false)
		u.expectAfter(time.Minute, 2, "new", "format 2")
	})
}

func TestAnOlderManagerThatStaysAwayIsGivenUp(t *testing.T) {
	inUpgrade(t, func(u *upgrade) {
		stopOld := u.run("old", 1)
		u.run("new", 2)
		time.Sleep(time.Second)
		stopOld()
		u.expectAfter(4*time.Minute, 1, "new", "format 1; 2 waits for old (stopped")
		u.expectAfter(2*time.Minute, 2, "new", "format 2")
	})
}

func TestAStoppedMemberOfTheEmbeddedStoreIsWaitedForUntilItIsRemoved(t *testing.T) {
	inUpgrade(t, func(u *upgrade) {
		u.peers.Store(&[]kv.Server{{Name: "m1"}, {Name: "m2"}, {Address: "never-started:7443"}})
		u.run("m1", 2)
		u.expectAfter(time.Hour, 1, "m1", "format 1; 2 waits for m2 (stopped: have an administrator start it, or run `muster member remove m2`)")
		u.peers.Store(&[]kv.Server{{Name: "m1"}, {Address: "never-started:7443"}})
		u.expectAfter(time.Minute, 2, "m1", "format 2")
	})
}
