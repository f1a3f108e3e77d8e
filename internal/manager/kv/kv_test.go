package kv_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/internal/manager/kv"
)

// TestContract runs one suite on every backend. The cases share a backend, each under its own name.
func TestContract(t *testing.T) {
	t.Parallel()
	sideBySide(t, subjects, func(t *testing.T, open func(*testing.T) *subject) {
		backend := open(t)
		for name, test := range map[string]func(*testing.T, keys){
			"a stale guard writes nothing": testGuard, "one racer wins": testRace, "lists are ordered and whole": testList,
			"the limits can be reached": testLimits, "a watch sees the last version": testWatch,
			"a commit that is sent again applies once": testLostReplies, "a prefix is text": testPrefixes,
			"a key is held until it is released or taken": testHold, "an abandoned key expires": testExpiry,
			"a watch recovers from a restart and a compaction": testWatchAcrossRestart,
		} {
			t.Run(name, func(t *testing.T) { test(t, keys{backend, name + "/"}) })
		}
	})
}

type keys struct {
	*subject
	prefix string
}

func (k keys) guard() string { return k.prefix + "guard" }

func (k keys) commit(version uint64, ops ...kv.Op) (uint64, error) {
	ops = append(ops, kv.Op{Key: k.guard(), Value: fmt.Append(nil, version)})
	return k.Commit(context.Background(), kv.Txn{Guard: k.guard(), Version: version, Ops: ops})
}

func testGuard(t *testing.T, k keys) {
	key := k.prefix + "a"
	first := must(k.commit(0, kv.Op{Key: key, Value: []byte("\x00\xff")}))
	if guard := must(k.Get(t.Context(), k.guard())); guard.Version != first || first == 0 {
		t.Errorf("the guard has version %d after a commit that returned %d", guard.Version, first)
	}
	if _, err := k.commit(0, kv.Op{Key: key, Delete: true}); !errors.Is(err, kv.ErrConflict) {
		t.Errorf("got %v, want a conflict", err)
	}
	if entry := must(k.Get(t.Context(), key)); string(entry.Value) != "\x00\xff" {
		t.Errorf("got %+v", entry)
	}
	must(k.commit(first, kv.Op{Key: key, Delete: true}, kv.Op{Key: k.prefix + "never", Delete: true}))
	if entry := must(k.Get(t.Context(), key)); entry.Version != 0 || entry.Key != key {
		t.Errorf("a deleted key is %+v", entry)
	}
}

func testRace(t *testing.T, k keys) {
	var racers sync.WaitGroup
	var winners atomic.Int32
	for range 16 {
		racers.Go(func() {
			if _, err := k.commit(0); err == nil {
				winners.Add(1)
			}
		})
	}
	racers.Wait()
	if winners.Load() != 1 {
		t.Errorf("%d commits won", winners.Load())
	}
}

func testList(t *testing.T, k keys) {
	const count, perCommit = 2500, 50 // More than one of etcd's pages.
	version := must(k.commit(0, kv.Op{Key: k.prefix + "in", Value: []byte("x")}, kv.Op{Key: k.prefix + "in0", Value: []byte("x")}))
	var want []string
	for len(want) < count {
		var ops []kv.Op
		for range perCommit {
			want = append(want, fmt.Sprintf("%sin/%d", k.prefix, len(want)))
			ops = append(ops, kv.Op{Key: want[len(want)-1], Value: []byte("x")})
		}
		version = must(k.commit(version, ops...))
	}
	slices.Sort(want)
	got := must(k.List(t.Context(), k.prefix+"in/"))
	if !slices.EqualFunc(got, want, func(entry kv.Entry, key string) bool { return entry.Key == key }) {
		t.Errorf("got %d keys, want %d in order", len(got), len(want))
	}
}

func testLimits(t *testing.T, k keys) {
	limits := k.Limits()
	ops := make([]kv.Op, limits.Ops-1)
	for i := range ops {
		key := fmt.Sprint(k.prefix, i)
		ops[i] = kv.Op{Key: key, Value: make([]byte, (limits.Bytes-100)/len(ops)-len(key))}
	}
	if _, err := k.commit(0, ops...); err != nil {
		t.Error(err)
	}
}

// A caller that stops waiting at a random moment loses the request or the reply, as it would to a broken network.
func testLostReplies(t *testing.T, k keys) {
	var version uint64
	for round := range 60 {
		value := fmt.Append(nil, round)
		txn := kv.Txn{Guard: k.guard(), Version: version, Ops: []kv.Op{{Key: k.guard(), Value: value}, {Key: k.prefix + "copy", Value: value}}}
		hurried, cancel := context.WithTimeout(t.Context(), time.Duration(round*round)*2*time.Microsecond)
		_, first := k.Commit(hurried, txn)
		cancel()
		_, second := k.Commit(t.Context(), txn)
		if errors.Is(first, kv.ErrConflict) || first == nil && second == nil || second != nil && !errors.Is(second, kv.ErrConflict) {
			t.Fatalf("round %d: the two sendings ended with %v and %v", round, first, second)
		}
		entries := must(k.List(t.Context(), k.prefix))
		if len(entries) != 2 || string(entries[0].Value) != string(value) || entries[0].Version != entries[1].Version {
			t.Fatalf("round %d left %+v", round, entries)
		}
		version = entries[1].Version
	}
}

func testPrefixes(t *testing.T, k keys) {
	var ops []kv.Op
	for _, key := range []string{"a", "a/1", "a/b/2", "ab", "b"} {
		ops = append(ops, kv.Op{Key: k.prefix + key, Value: []byte("x")})
	}
	must(k.commit(0, ops...))
	expect := func(prefix string, want ...string) {
		t.Helper()
		for i := range want {
			want[i] = k.prefix + want[i]
		}
		if got := must(k.Keys(t.Context(), k.prefix+prefix)); !slices.Equal(got, want) {
			t.Errorf("under %q are %q, want %q", prefix, got, want)
		}
	}
	expect("a", "a", "a/1", "a/b/2", "ab")
	expect("a/", "a/1", "a/b/2")
	expect("nothing")
	must(0, k.DeletePrefix(t.Context(), k.prefix+"nothing"))
	must(0, k.DeletePrefix(t.Context(), k.prefix+"a/"))
	expect("", "a", "ab", "b", "guard")
	must(0, k.DeletePrefix(t.Context(), k.prefix+"a"))
	expect("", "b", "guard")
}

func testWatch(t *testing.T, k keys) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	versions := make(chan uint64, 100)
	version := must(k.commit(0))
	go func() {
		defer close(versions)
		_ = k.Watch(ctx, k.guard(), func(version uint64) { versions <- version })
	}()
	for range 3 {
		for seen := uint64(0); seen != version; {
			var open bool
			if seen, open = <-versions; !open {
				t.Fatalf("the watch ended before version %d", version)
			}
		}
		version = must(k.commit(version))
	}
	cancel()
	for range versions {
	}
}
