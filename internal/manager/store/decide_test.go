package store_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"iter"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/store"
)

// A cell is found under its Text, owns the letter in its Owns, and counts for its Text.
var (
	byText = &store.Index{Keys: func(object store.Object) []string { return strings.Fields(object.(*note).Text) }}
	cells  = store.NewTable[note](store.Kind{
		Name: "cells", Indexes: []*store.Index{byText},
		Charge: func(object store.Object) store.Charge { return store.Charge{Account: object.(*note).Text, Objects: 1} },
		Spans: func(object store.Object) []store.Span {
			owns := object.(*note).Owns
			if owns == "" {
				return nil
			}
			return []store.Span{{Space: "letters", First: owns, Last: owns, Before: string(owns[0] - 1), After: string(owns[0] + 1)}}
		},
	})
	cellOptions = store.Options{Kinds: []*store.Kind{cells.Kind, notes.Kind}, Key: options.Key}
)

func firstOf[T any](all iter.Seq[T], most int) (some []T) {
	for one := range all {
		if some = append(some, one); len(some) == most {
			break
		}
	}
	return some
}

// program is a transaction that a seed decides. It reads in a few ways, writes what depends on all that it has read,
// and leaves a note of that.
func program(seed uint64) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		random, seen := rand.New(rand.NewPCG(seed, 0)), fnv.New32a()
		pick := func(from string) string { return string(from[random.IntN(len(from))]) }
		key := func() string { return pick("ab") + pick("1234") }
		for range 1 + random.IntN(2) {
			letters := store.Span{Space: "letters", First: pick("klm"), Last: pick("mno")}
			switch most := 1 + random.IntN(4); random.IntN(15) / 2 {
			case 0:
				if cell := cells.Get(tx, key()); cell != nil {
					_, _ = fmt.Fprint(seen, cell.Count)
				}
			case 1:
				for _, cell := range firstOf(cells.Prefix(tx, pick("ab")), most) {
					_, _ = fmt.Fprint(seen, cell.Name, cell.Count)
				}
			case 2:
				_, _ = fmt.Fprint(seen, firstOf(tx.Lookup(byText, pick("xy"), pick("yz")), most))
			case 3:
				for _, owner := range firstOf(tx.Owners(letters), most) {
					_, _ = fmt.Fprint(seen, owner.First, owner.Key)
				}
			case 4:
				_, _ = fmt.Fprint(seen, firstOf(tx.Runs(letters), most))
			case 5:
				_, _ = fmt.Fprint(seen, tx.Usage(pick("xyz")))
			case 6:
				_, _ = fmt.Fprint(seen, tx.Size(cells.Kind, key()))
			case 7:
				_, _ = fmt.Fprint(seen, tx.Revision())
			}
			cell := &note{ObjectMeta: named(key()), Text: pick("xyz"), Owns: strings.TrimSpace(pick("klmno     ")), Count: int(seen.Sum32())}
			if random.IntN(3) == 0 {
				cells.Delete(tx, cell.Name)
			} else if err := cells.Put(tx, cell); err != nil {
				return err
			}
		}
		return notes.Put(tx, &note{ObjectMeta: named(fmt.Sprint(seed)), Count: int(seed), Text: fmt.Sprint(seen.Sum32())})
	}
}

func history(t *testing.T, s *store.Store) (told []string, seeds []uint64) {
	t.Helper()
	view, err := s.Sync(t.Context())
	succeed(t, err)
	changes, err := view.Since(1)
	succeed(t, err)
	for _, change := range changes {
		line := fmt.Sprint(change.Revision, " ", change.Key)
		if n, _ := change.After.(*note); n != nil {
			line += fmt.Sprintln("", n.ResourceVersion, n.Text, n.Owns, n.Count)
		}
		if told = append(told, line); change.Kind == notes.Kind {
			seeds = append(seeds, uint64(change.After.(*note).Count))
		}
	}
	return told, seeds
}

func TestRivalDecisionsGiveWhatRunningThemOneByOneGives(t *testing.T) {
	for round := range uint64(4) {
		synctest.Test(t, func(t *testing.T) {
			const managers, workers, each = 3, 3, 30
			backend := memkv.New()
			var rivals []*store.Store
			var running sync.WaitGroup
			var acknowledged sync.Map
			for manager := range uint64(managers) {
				s := openWith(t, distant{backend.Client(), time.Duration(manager) * time.Millisecond}, cellOptions)
				rivals = append(rivals, s)
				for worker := range uint64(workers) {
					running.Go(func() {
						first := ((round*managers+manager)*workers + worker) * each
						for seed := first; seed < first+each; seed++ {
							err := s.Decide(t.Context(), program(seed))
							if _, taken := errors.AsType[*store.TakenError](err); !taken {
								succeed(t, err)
								acknowledged.Store(seed, true)
							}
						}
					})
				}
			}
			running.Wait()
			_, order := history(t, rivals[0])
			alone := openWith(t, memkv.New(), cellOptions)
			for _, seed := range order {
				if _, told := acknowledged.LoadAndDelete(seed); !told {
					t.Errorf("transaction %d was refused, or applied twice", seed)
				}
				succeed(t, alone.Update(t.Context(), program(seed)))
			}
			for seed := range acknowledged.Range {
				t.Errorf("transaction %d was acknowledged and is lost", seed)
			}
			want, _ := history(t, alone)
			for _, s := range append(rivals, alone) {
				if got, _ := history(t, s); !slices.Equal(got, want) {
					t.Fatalf("round %d: a manager's history is not that of its transactions run one by one", round)
				}
			}
			openWith(t, backend, cellOptions)
			if rivals[0].Conflicts() == 0 || len(order) < managers*workers*each/3 {
				t.Errorf("%d transactions with %d conflicts show nothing", len(order), rivals[0].Conflicts())
			}
			time.Sleep(time.Second)
		})
	}
}

func TestOnlyAChangeToWhatWasReadIsAConflict(t *testing.T) {
	letters := store.Span{Space: "letters", First: "k", Last: "m"}
	for title, c := range map[string]struct {
		read              func(*store.Tx)
		harmless, harmful note
	}{
		"a record":   {func(tx *store.Tx) { cells.Get(tx, "b") }, note{ObjectMeta: named("d")}, note{ObjectMeta: named("b")}},
		"an absence": {func(tx *store.Tx) { cells.Get(tx, "c") }, note{ObjectMeta: named("b")}, note{ObjectMeta: named("c")}},
		"a size":     {func(tx *store.Tx) { tx.Size(cells.Kind, "b") }, note{ObjectMeta: named("d")}, note{ObjectMeta: named("b")}},
		"a prefix":   {func(tx *store.Tx) { firstOf(cells.Prefix(tx, "b"), 9) }, note{ObjectMeta: named("c")}, note{ObjectMeta: named("bb")}},
		"the first":  {func(tx *store.Tx) { firstOf(cells.All(tx), 1) }, note{ObjectMeta: named("c")}, note{ObjectMeta: named("a")}},
		"an index": {
			func(tx *store.Tx) { firstOf(tx.Lookup(byText, "x", "x"), 9) },
			note{ObjectMeta: named("b"), Text: "x y"}, note{ObjectMeta: named("c"), Text: "x"},
		},
		"owners": {func(tx *store.Tx) { firstOf(tx.Owners(letters), 9) }, note{ObjectMeta: named("c"), Owns: "n"}, note{ObjectMeta: named("e"), Owns: "k"}},
		"runs":   {func(tx *store.Tx) { firstOf(tx.Runs(letters), 9) }, note{ObjectMeta: named("c"), Owns: "o"}, note{ObjectMeta: named("e"), Owns: "n"}},
		"an answer": {
			func(tx *store.Tx) { store.Ask(tx, func(view store.View) bool { return view.Usage("x").Objects > 1 }) },
			note{ObjectMeta: named("b"), Text: "x", Count: 1000}, note{ObjectMeta: named("e"), Text: "x"},
		},
		"usage": {func(tx *store.Tx) { tx.Usage("x") }, note{ObjectMeta: named("c"), Text: "y"}, note{ObjectMeta: named("e"), Text: "x"}},
	} {
		t.Run(title, func(t *testing.T) {
			for wantRuns, rival := range map[int]note{1: c.harmless, 2: c.harmful} {
				s, runs := openWith(t, memkv.New(), cellOptions), 0
				succeed(t, put(s, cells, note{ObjectMeta: named("b"), Text: "x", Owns: "m"}))
				// The reads are the guard's, which count like the function's.
				guarded := store.WithGuard(t.Context(), func(tx *store.Tx) error { c.read(tx); return nil })
				succeed(t, s.Decide(guarded, func(tx *store.Tx) error {
					if runs++; runs == 1 {
						succeed(t, put(s, cells, rival))
					}
					return increment(tx)
				}))
				if runs != wantRuns || notes.Get(s.Snapshot(), "counter").Count != 1 {
					t.Errorf("beside a write of %s it ran %d times, want %d", rival.Name, runs, wantRuns)
				}
			}
		})
	}
}

func TestADecisionThatAlwaysConflictsEndsInTheSerialStep(t *testing.T) {
	s, runs := open(t, memkv.New()), 0
	var stored store.Object
	succeed(t, s.Decide(t.Context(), func(tx *store.Tx) (err error) {
		if runs++; runs <= 3 {
			succeed(t, s.Update(t.Context(), increment))
		}
		return increment(tx)
	}))
	if count := notes.Get(s.Snapshot(), "counter").Count; count != 4 || runs != 4 {
		t.Errorf("the counter is at %d after %d runs", count, runs)
	}
	succeed(t, s.Decide(t.Context(), func(tx *store.Tx) (err error) {
		succeed(t, s.Update(t.Context(), increment))
		stored, err = tx.Put(notes.Kind, &note{ObjectMeta: named("other")})
		return err
	}))
	if got, want := stored.GetResourceVersion(), fmt.Sprint(s.Snapshot().Revision()); got != want {
		t.Errorf("what Put returned has the resourceVersion %q, want %s", got, want)
	}
}

func TestADecisionOnAStaleSnapshotIsJudgedAtTheHead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := memkv.New()
		link := backend.Client()
		ahead, behind := open(t, backend), open(t, deaf{link})
		isOwner := func(view store.View) bool { return notes.Get(view, "successor") == nil }

		link.Cut()
		succeed(t, behind.Decide(t.Context(), func(tx *store.Tx) error { notes.Get(tx, "a"); return nil }))
		link.Heal()

		succeed(t, put(ahead, notes, note{ObjectMeta: named("a")}))
		succeed(t, behind.Decide(t.Context(), func(tx *store.Tx) error {
			if notes.Get(tx, "a") == nil {
				return errors.New("a stale refusal was passed on")
			}
			return nil
		}))

		succeed(t, put(ahead, notes, note{ObjectMeta: named("successor")}))
		if err := behind.Decide(store.WithFence(t.Context(), isOwner), increment); !errors.Is(err, store.ErrFenced) {
			t.Errorf("a former owner's decision ended with %v", err)
		}
	})
}

func TestADecisionIsEncodedAgainWhenTheFormatRises(t *testing.T) {
	s := openWith(t, memkv.New(), store.Options{Kinds: options.Kinds, Key: options.Key, FirstFormat: 1})
	succeed(t, s.Decide(t.Context(), func(tx *store.Tx) error {
		if tx.Format() == 1 {
			succeed(t, s.Decide(t.Context(), func(tx *store.Tx) error { return tx.RaiseFormat(2) }))
		}
		return increment(tx)
	}))
	if old, err := s.Migrate(t.Context()); old != 0 || err != nil || s.Snapshot().Format() != 2 {
		t.Errorf("at format %d, %d records have the old one: %v", s.Snapshot().Format(), old, err)
	}
}

func TestAnIndexIsTheSameHoweverTheRecordsCame(t *testing.T) {
	backend := memkv.New()
	writer, follower := openWith(t, backend, cellOptions), openWith(t, backend, cellOptions)
	for _, step := range [][3]string{{"a", "y x x", "[{x a} {y a}]"}, {"b", "x z", "[{x a} {x b} {y a}]"}, {"a", "x w", "[{x a} {x b}]"}, {"b", "", "[{x a}]"}} {
		succeed(t, put(writer, cells, note{ObjectMeta: named(step[0]), Text: step[1]}))
		for _, s := range []*store.Store{writer, follower, openWith(t, backend, cellOptions)} {
			view, err := s.Sync(t.Context())
			succeed(t, err)
			if got := fmt.Sprint(slices.Collect(view.Lookup(byText, "x", "y"))); got != step[2] {
				t.Errorf("after %q the index has %s", step, got)
			}
		}
	}
}

func TestAPanicFailsOneTransactionLoudly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fragile := store.NewTable[note](store.Kind{Name: "fragile", Spans: func(store.Object) []store.Span { panic("in a kind") }})
		var logged bytes.Buffer
		backend := &gated{Backend: memkv.New(), gate: make(chan struct{})}
		s := openWith(t, backend, store.Options{Kinds: []*store.Kind{notes.Kind, fragile.Kind}, Key: options.Key, Log: slog.New(slog.NewTextHandler(&logged, nil))})
		var running sync.WaitGroup
		for _, run := range []func(context.Context, func(*store.Tx) error) error{s.Update, s.Decide} {
			for cause, c := range map[string]struct {
				ctx  context.Context
				then func(*store.Tx) error
			}{
				"in a function": {t.Context(), func(*store.Tx) error { panic("in a function") }},
				"in a kind":     {t.Context(), func(tx *store.Tx) error { return fragile.Put(tx, &note{ObjectMeta: named("a")}) }},
				"in a fence":    {store.WithFence(t.Context(), func(store.View) bool { panic("in a fence") }), increment},
				"in a guard":    {store.WithGuard(t.Context(), func(*store.Tx) error { panic("in a guard") }), increment},
			} {
				running.Go(func() { succeed(t, run(t.Context(), increment)) })
				running.Go(func() {
					err := run(c.ctx, func(tx *store.Tx) error { return errors.Join(increment(tx), c.then(tx)) })
					if panicked, ok := errors.AsType[*store.PanicError](err); !ok || panicked.Cause != cause {
						t.Errorf("a panic %s gave %v", cause, err)
					}
				})
			}
		}
		synctest.Wait()
		close(backend.gate)
		running.Wait()
		if count := notes.Get(s.Snapshot(), "counter").Count; count != 8 || s.Panics() != 8 {
			t.Errorf("the counter is at %d, after 8 sound transactions and %d panics", count, s.Panics())
		}

		var handled []string
		go s.Follow(t.Context(), func(_ *store.Snapshot, change store.Change) {
			handled = append(handled, change.Key)
			panic("in a follower")
		})
		succeed(t, put(s, notes, note{ObjectMeta: named("next")}))
		synctest.Wait()
		if stacks := strings.Count(logged.String(), "TestAPanicFailsOneTransactionLoudly.func1"); len(handled) != 2 || s.Panics() != 10 || stacks < 10 {
			t.Errorf("a follower that panics handled %v; %d panics were counted, and the log has:\n%s", handled, s.Panics(), &logged)
		}
	})
}

func TestANewerKindWaitsForItsFormat(t *testing.T) {
	later := store.NewTable[note](store.Kind{Name: "later", Since: 2})
	backend := memkv.New()
	newer := openWith(t, backend, store.Options{Kinds: []*store.Kind{notes.Kind, later.Kind}, Key: options.Key, FirstFormat: 1})
	succeed(t, newer.Update(t.Context(), increment))
	older := open(t, backend)
	write := func(tx *store.Tx) error { _ = later.Put(tx, &note{ObjectMeta: named("a")}); return increment(tx) }
	for _, err := range []error{newer.Update(t.Context(), write), newer.Decide(t.Context(), write)} {
		if err == nil || !strings.Contains(err.Error(), "needs format 2") {
			t.Errorf("at format 1 the write gave %v", err)
		}
	}
	succeed(t, older.Update(t.Context(), increment))
	succeed(t, newer.Update(t.Context(), func(tx *store.Tx) error { return errors.Join(tx.RaiseFormat(2), write(tx)) }))
	if err := older.Update(t.Context(), increment); err == nil || !strings.Contains(err.Error(), "run the version that wrote it") {
		t.Errorf("a manager that does not know a kind in the store wrote on: %v", err)
	}
}
