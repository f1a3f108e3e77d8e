package store_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/store"
)

type note struct {
	metav1.ObjectMeta `json:"metadata"`

	Text  string `json:"text,omitempty"`
	Count int    `json:"count,omitempty"`
	Owns  string `json:"owns,omitempty"`
}

var (
	notes = store.NewTable[note](store.Kind{Name: "notes", Spans: func(object store.Object) []store.Span {
		if owns := object.(*note).Owns; owns != "" {
			return []store.Span{{Space: "things", First: owns, Last: owns, What: owns}}
		}
		return nil
	}})
	diaries = store.NewTable[note](store.Kind{Name: "diaries", Sealed: true})
	options = store.Options{Kinds: []*store.Kind{notes.Kind, diaries.Kind}, Key: bytes.Repeat([]byte{7}, store.KeySize)}
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func open(t testing.TB, backend kv.Backend) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), backend, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func put(s *store.Store, table store.Table[*note], n note) error {
	return s.Update(context.Background(), func(tx *store.Tx) error { return table.Put(tx, &n) })
}

func increment(tx *store.Tx) error {
	next := note{ObjectMeta: named("counter"), Count: 1}
	if old := notes.Get(tx, "counter"); old != nil {
		next.Count += old.Count
	}
	return notes.Put(tx, &next)
}

func succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func TestRacingStoresNeverGiveAThingTwoOwners(t *testing.T) {
	const managers, things = 3, 50
	backend := memkv.New()
	var racers sync.WaitGroup
	var won atomic.Int32
	for manager := range managers {
		s := open(t, backend)
		for thing := range things {
			racers.Go(func() {
				err := put(s, notes, note{ObjectMeta: named(fmt.Sprint(manager, "-", thing)), Owns: fmt.Sprint(thing)})
				if err == nil {
					won.Add(1)
				} else if _, taken := errors.AsType[*store.TakenError](err); !taken {
					t.Error(err)
				}
			})
		}
	}
	racers.Wait()
	if stored := len(slices.Collect(notes.All(open(t, backend).Snapshot()))); stored != things || won.Load() != things {
		t.Errorf("%d things have %d owners, and %d were told that they won", things, stored, won.Load())
	}
}

func TestLostRequestsAndRepliesApplyExactlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := memkv.New()
		random := rand.New(rand.NewPCG(1, 2))
		backend.SetFaults(func() memkv.Fault { return memkv.Fault(max(random.IntN(6)-3, 0)) })
		const managers, each = 2, 40
		var writers sync.WaitGroup
		var acknowledged, unknown atomic.Int32
		for range managers {
			s := open(t, backend)
			writers.Go(func() {
				for range each {
					if s.Update(t.Context(), increment) == nil {
						acknowledged.Add(1)
					} else {
						unknown.Add(1)
					}
				}
			})
		}
		writers.Wait()
		count := int32(notes.Get(open(t, backend).Snapshot(), "counter").Count)
		if count < acknowledged.Load() || count > acknowledged.Load()+unknown.Load() || unknown.Load() > each/4 {
			t.Errorf("the counter is at %d after %d acknowledged writes and %d of unknown fate", count, acknowledged.Load(), unknown.Load())
		}
	})
}

func TestALostCommitIsSettled(t *testing.T) {
	for _, fault := range []memkv.Fault{memkv.LoseRequest, memkv.LoseReply} {
		backend := memkv.New()
		s, next := open(t, backend), fault
		backend.SetFaults(func() (now memkv.Fault) {
			now, next = next, memkv.None
			return now
		})
		succeed(t, s.Update(t.Context(), increment))
		if counter := notes.Get(s.Snapshot(), "counter"); counter == nil || counter.Count != 1 {
			t.Errorf("after fault %d the counter is %+v", fault, counter)
		}
	}
}

// deaf is a backend whose watch hangs in silence.
type deaf struct{ kv.Backend }

func (deaf) Watch(ctx context.Context, _ string, _ func(uint64)) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestAStoreThatFellBehindCatchesUp(t *testing.T) {
	for _, commits := range []int{10, 1100} { // Within the log, and past it.
		synctest.Test(t, func(t *testing.T) {
			backend := memkv.New()
			ahead, behind := open(t, backend), open(t, deaf{backend})
			start := behind.Snapshot().Revision()
			for range commits {
				succeed(t, ahead.Update(t.Context(), increment))
			}
			now, err := behind.Sync(t.Context())
			succeed(t, err)
			if got := notes.Get(now, "counter"); got == nil || got.Count != commits || now.Revision() != ahead.Snapshot().Revision() {
				t.Errorf("after %d commits it sees %+v at revision %d", commits, got, now.Revision())
			}
			if changes, err := now.Since(start); errors.Is(err, store.ErrTooOld) != (commits > 1024) || err == nil && len(changes) != commits {
				t.Errorf("after %d commits its history has %d changes: %v", commits, len(changes), err)
			}
		})
	}
}

func TestARefusedTransactionWritesNothing(t *testing.T) {
	s := open(t, memkv.New())
	succeed(t, put(s, notes, note{ObjectMeta: named("owner"), Owns: "x"}))
	before := s.Snapshot().Revision()
	err := s.Update(t.Context(), func(tx *store.Tx) error {
		_ = notes.Put(tx, &note{ObjectMeta: named("rival"), Owns: "x"})
		return increment(tx)
	})
	if _, taken := errors.AsType[*store.TakenError](err); !taken {
		t.Errorf("a transaction that ignored a refusal ended with %v", err)
	}
	err = s.Update(t.Context(), func(tx *store.Tx) error {
		for i := range 100 {
			succeed(t, notes.Put(tx, &note{ObjectMeta: named(fmt.Sprint(i))}))
		}
		return nil
	})
	if !errors.Is(err, store.ErrTooLarge) {
		t.Errorf("100 records gave %v", err)
	}
	if after := s.Snapshot().Revision(); after != before {
		t.Errorf("the revision went from %d to %d", before, after)
	}
}

// gated is a backend whose commits wait for a gate to open.
type gated struct {
	kv.Backend
	gate    chan struct{}
	commits atomic.Int32
}

func (g *gated) Commit(ctx context.Context, txn kv.Txn) (uint64, error) {
	<-g.gate
	g.commits.Add(1)
	return g.Backend.Commit(ctx, txn)
}

func TestWaitingWritesShareCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const writes = 200
		backend := &gated{Backend: memkv.New(), gate: make(chan struct{})}
		s := open(t, backend)
		var writers sync.WaitGroup
		for range writes {
			writers.Go(func() { succeed(t, s.Update(t.Context(), increment)) })
		}
		synctest.Wait()
		close(backend.gate)
		writers.Wait()
		if count := notes.Get(s.Snapshot(), "counter").Count; count != writes || backend.commits.Load() > 5 {
			t.Errorf("%d of %d writes took %d commits", count, writes, backend.commits.Load())
		}
	})
}
