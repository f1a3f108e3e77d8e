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
	"github.com/muster/muster/internal/manager/kv/etcdkv"
	"github.com/muster/muster/internal/manager/kv/memkv"
)

// TestContract runs one suite on every backend. The cases share a backend, each under its own name.
func TestContract(t *testing.T) {
	etcd := must(etcdkv.Embed(t.Context(), t.TempDir()))
	defer etcd.Close()
	for backendName, backend := range map[string]kv.Backend{"etcd": etcd, "memory": memkv.New()} {
		for name, test := range map[string]func(*testing.T, keys){
			"a stale guard writes nothing": testGuard, "one racer wins": testRace, "lists are ordered and whole": testList,
			"the limits can be reached": testLimits, "a watch sees the last version": testWatch,
		} {
			t.Run(backendName+"/"+name, func(t *testing.T) { test(t, keys{backend, name + "/"}) })
		}
	}
}

type keys struct {
	kv.Backend
	prefix string
}

func (k keys) guard() string { return k.prefix + "guard" }

func (k keys) commit(version uint64, ops ...kv.Op) (uint64, error) {
	ops = append(ops, kv.Op{Key: k.guard(), Value: fmt.Append(nil, version)})
	return k.Commit(context.Background(), kv.Txn{Guard: k.guard(), Version: version, Ops: ops})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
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
