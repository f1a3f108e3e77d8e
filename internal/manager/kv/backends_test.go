package kv_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/consulkv"
	"github.com/muster/muster/internal/manager/kv/etcdkv"
	"github.com/muster/muster/internal/manager/kv/kvtest"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/testenv"
)

const patience = 90 * time.Second

func TestMain(m *testing.M) { testenv.Main(m) }

// subject is a backend under test, and what can be done to it.
type subject struct {
	kv.Backend
	// abandon holds a key, and then stops renewing it without a word.
	abandon func(key string)
	restart func()
	// compact is nil unless the server keeps a history that a client can compact.
	compact func()
}

var subjects = map[string]func(*testing.T) *subject{
	"memory": inMemory, "embedded": embedded,
	"old etcd": func(t *testing.T) *subject { return external(t, kvtest.OldEtcd) },
	"new etcd": func(t *testing.T) *subject { return external(t, kvtest.NewEtcd) },
	"consul":   func(t *testing.T) *subject { return external(t, kvtest.Consul) },
}

var programs = map[string]string{"old etcd": kvtest.OldEtcd, "new etcd": kvtest.NewEtcd, "consul": kvtest.Consul}

// sideBySide runs all cases at once. They mostly wait for leases and elections, and t.Parallel would run only one for each processor.
func sideBySide[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	var running sync.WaitGroup
	for name, c := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, c) }) })
	}
	running.Wait()
}

func inMemory(t *testing.T) *subject {
	backend := memkv.New()
	return &subject{
		Backend: backend,
		abandon: func(key string) {
			holder := backend.Client()
			must(holder.Hold(t.Context(), key, []byte("x")))
			holder.Freeze()
			t.Cleanup(holder.Heal)
		},
		restart: func() {
			backend.Cut()
			backend.Heal()
		},
	}
}

func embedded(t *testing.T) *subject {
	dir := t.TempDir()
	s := &subject{Backend: must(etcdkv.Embed(t.Context(), dir))}
	t.Cleanup(func() { s.Close() })
	s.restart = func() {
		s.Close()
		s.Backend = must(etcdkv.Embed(t.Context(), dir))
	}
	s.abandon = func(key string) {
		must(s.Hold(t.Context(), key, []byte("x")))
		s.restart()
	}
	return s
}

func external(t *testing.T, program string) *subject {
	store := kvtest.New(t, program, kvtest.Loopback(1)).Start()
	remote := store.Remote("tests/site")
	s := &subject{Backend: await(t, dial(t, remote))}
	s.abandon = func(key string) {
		holder := dial(t, remote)
		must(holder.Hold(t.Context(), key, []byte("x")))
		holder.Close()
	}
	s.restart = func() {
		store.Servers[0].Kill()
		store.Start()
		await(t, s.Backend)
	}
	if remote.Scheme == kv.Etcd {
		s.compact = func() {
			client := must(clientv3.New(clientv3.Config{Endpoints: remote.Servers}))
			defer client.Close()
			must(client.Compact(t.Context(), must(client.Get(t.Context(), "x")).Header.Revision, clientv3.WithCompactPhysical()))
		}
	}
	return s
}

func dial(t *testing.T, remote kv.Remote) (backend kv.Backend) {
	if remote.Scheme == kv.Consul {
		backend = must(consulkv.Dial(remote))
	} else {
		backend = must(etcdkv.Dial(remote))
	}
	t.Cleanup(func() { backend.Close() })
	return backend
}

func await(t *testing.T, backend kv.Backend) kv.Backend {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := kv.Await(ctx, backend, slog.New(slog.DiscardHandler)); err != nil {
		t.Fatal(err)
	}
	return backend
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func receive[T any](t *testing.T, what string, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		t.Fatal("gave up waiting for " + what)
		panic("unreachable")
	}
}
