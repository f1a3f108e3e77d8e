package store_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/store"
)

// distant gives a backend the delays of a real one. Under synctest they cost nothing.
type distant struct {
	kv.Backend
	trip time.Duration
}

func (d distant) Get(ctx context.Context, key string) (kv.Entry, error) {
	time.Sleep(d.trip / 2)
	defer time.Sleep(d.trip / 2)
	return d.Backend.Get(ctx, key)
}

func (d distant) Commit(ctx context.Context, txn kv.Txn) (uint64, error) {
	time.Sleep(d.trip/2 + 4*time.Millisecond)
	defer time.Sleep(d.trip / 2)
	return d.Backend.Commit(ctx, txn)
}

// keepBusy repeats an operation until ctx ends, and returns how often it succeeded and its longest wait.
func keepBusy(ctx context.Context, operation func() error) (count int, longest time.Duration) {
	for ctx.Err() == nil {
		began := time.Now()
		if operation() == nil {
			count++
		}
		longest = max(longest, time.Since(began))
	}
	return count, longest
}

func TestBusyManagersStarveNoneOfThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := memkv.New()
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		var busy sync.WaitGroup
		for _, trip := range []time.Duration{200 * time.Microsecond, time.Millisecond, 3 * time.Millisecond} {
			s := open(t, distant{backend.Client(), trip})
			busy.Go(func() {
				count, longest := keepBusy(ctx, func() error { return s.Update(ctx, increment) })
				report := fmt.Sprintf("the manager %s from the store made %d commits and waited at most %s", trip, count, longest)
				if t.Log(report); count < 50 || longest > 100*time.Millisecond {
					t.Error("it was starved")
				}
			})
		}
		busy.Wait()
		time.Sleep(time.Second)
		if tickets, err := backend.Keys(t.Context(), "turns/"); err != nil || len(tickets) > 0 {
			t.Errorf("tickets are left: %v, %v", tickets, err)
		}
	})
}

func TestBusyManagerDoesNotStarveAReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := memkv.New()
		writer, reader := open(t, distant{backend.Client(), 0}), open(t, distant{backend.Client(), 3 * time.Millisecond})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		go keepBusy(ctx, func() error { return writer.Update(ctx, increment) })
		_, longest := keepBusy(ctx, func() error {
			acknowledged := writer.Snapshot().Revision()
			view, err := reader.Sync(ctx)
			if err == nil && view.Revision() < acknowledged {
				t.Errorf("Sync returned revision %d after %d was acknowledged", view.Revision(), acknowledged)
			}
			return err
		})
		if longest > 100*time.Millisecond {
			t.Errorf("a read waited %s", longest)
		}
		time.Sleep(time.Second)
	})
}

func TestTicketOfADeadManagerIsDiscarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := memkv.New()
		s := open(t, backend)
		_, err := backend.Commit(t.Context(), kv.Txn{Guard: "turns/dead", Ops: []kv.Op{{Key: "turns/dead", Value: []byte{1}}}})
		succeed(t, err)
		synctest.Wait()
		succeed(t, s.Update(t.Context(), increment))
		if tickets, _ := backend.Keys(t.Context(), "turns/"); len(tickets) > 0 {
			t.Errorf("tickets are left: %v", tickets)
		}
	})
}

func TestFenceIsCheckedAtTheHead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := memkv.New()
		sleeper := backend.Client()
		old, successor := open(t, sleeper), open(t, backend)
		succeed(t, put(old, notes, note{ObjectMeta: named("owner"), Text: "old"}))
		fenced := store.WithFence(t.Context(), func(view store.View) bool { return notes.Get(view, "owner").Text == "old" })
		succeed(t, old.Update(fenced, increment))
		synctest.Wait()

		sleeper.Freeze()
		verdict := make(chan error)
		go func() { verdict <- old.Update(fenced, increment) }()
		synctest.Wait()
		succeed(t, put(successor, notes, note{ObjectMeta: named("owner"), Text: "successor"}))
		sleeper.Heal()

		err := <-verdict
		if view, _ := successor.Sync(t.Context()); !errors.Is(err, store.ErrFenced) || notes.Get(view, "counter").Count != 1 {
			t.Errorf("a write that was on its way when its owner changed ended with %v", err)
		}
	})
}

// lagging is a backend whose nearest server has stopped applying commits.
type lagging struct {
	kv.Backend
	copied map[string]kv.Entry
}

func (l lagging) Peek(_ context.Context, key string) (kv.Entry, error) { return l.copied[key], nil }

func TestAnOutdatedCopyMisleadsNobody(t *testing.T) {
	backend := memkv.New()
	ahead, outdated := open(t, backend), lagging{backend.Client(), map[string]kv.Entry{}}
	succeed(t, ahead.Update(t.Context(), increment))
	entries, err := backend.List(t.Context(), "")
	succeed(t, err)
	for _, entry := range entries {
		outdated.copied[entry.Key] = entry
	}
	behind := open(t, outdated)
	for round := range 5 {
		succeed(t, ahead.Update(t.Context(), increment))
		if view, err := behind.Sync(t.Context()); err != nil || notes.Get(view, "counter").Count != 3*round+2 {
			t.Fatalf("Sync has missed a write: %v", err)
		}
		succeed(t, errors.Join(ahead.Update(t.Context(), increment), behind.Decide(t.Context(), increment)))
	}
	if count := notes.Get(behind.Snapshot(), "counter").Count; count != 16 {
		t.Errorf("16 writes have brought the counter to %d", count)
	}
}

func TestACommitArrivesAtOnceThoughTheNearestCopyLacksIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := memkv.New()
		ahead, behind := open(t, backend), open(t, lagging{Backend: backend.Client()})
		succeed(t, ahead.Update(t.Context(), increment))
		if synctest.Wait(); notes.Get(behind.Snapshot(), "counter") == nil {
			t.Error("the manager has heard of the commit, and waits for its next confirmation")
		}
	})
}

func TestBusyManagersShareFewCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const managers, each = 3, 1000
		backend := &gated{Backend: memkv.New(), gate: make(chan struct{})}
		close(backend.gate)
		var writers sync.WaitGroup
		for manager := range managers {
			s := open(t, distant{backend, 0})
			for n := range each {
				writers.Go(func() {
					time.Sleep(time.Duration(n) * time.Millisecond)
					succeed(t, s.Decide(t.Context(), func(tx *store.Tx) error {
						return notes.Put(tx, &note{ObjectMeta: named(fmt.Sprint(manager, "-", n))})
					}))
				})
			}
		}
		writers.Wait()
		// That counts lost swaps and tickets too.
		if requests := backend.commits.Load(); requests > managers*each/15 {
			t.Errorf("%d writes took %d requests to the backend", managers*each, requests)
		}
		time.Sleep(time.Second)
	})
}
