// Package memkv is a kv.Backend in memory. It passes the same suite as the real ones, and can stage their faults for tests.
package memkv

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/muster/muster/internal/manager/kv"
)

// server is what all clients share. mu also covers the clients' own fields.
type server struct {
	mu      sync.Mutex
	entries map[string]kv.Entry
	leases  map[string]*lease
	version uint64
	// changed is closed and replaced whenever a key or a client's link changes.
	changed chan struct{}
}

// Backend is one client of the keys. Closing it keeps them, so a test can open a store on it again.
type Backend struct {
	*server
	link  link
	fault func() Fault
}

// New returns the first client of an empty store.
func New() *Backend {
	return &Backend{server: &server{entries: map[string]kv.Entry{}, leases: map[string]*lease{}, changed: make(chan struct{})}}
}

// Client returns another client of the same keys, with faults of its own.
func (b *Backend) Client() *Backend { return &Backend{server: b.server} }

// Get implements kv.Backend.
func (b *Backend) Get(ctx context.Context, key string) (entry kv.Entry, err error) {
	err = b.call(ctx, func() { entry = b.entries[key] })
	entry.Key = key
	return entry, err
}

// List implements kv.Backend.
func (b *Backend) List(ctx context.Context, prefix string) (entries []kv.Entry, err error) {
	err = b.call(ctx, func() { entries = b.list(prefix) })
	return entries, err
}

// Keys implements kv.Backend.
func (b *Backend) Keys(ctx context.Context, prefix string) ([]string, error) {
	entries, err := b.List(ctx, prefix)
	return kv.KeysOf(entries), err
}

// DeletePrefix implements kv.Backend.
func (b *Backend) DeletePrefix(ctx context.Context, prefix string) error {
	return b.call(ctx, func() {
		var ops []kv.Op
		for _, entry := range b.list(prefix) {
			ops = append(ops, kv.Op{Key: entry.Key, Delete: true})
		}
		b.apply(ops...)
	})
}

// Commit implements kv.Backend.
func (b *Backend) Commit(ctx context.Context, txn kv.Txn) (version uint64, err error) {
	if unreachable := b.call(ctx, func() { version, err = b.commit(txn) }); unreachable != nil {
		return 0, unreachable
	}
	return version, err
}

func (b *Backend) commit(txn kv.Txn) (uint64, error) {
	fault := None
	if b.fault != nil {
		fault = b.fault()
	}
	switch {
	case len(txn.Ops) > b.Limits().Ops:
		return 0, errors.New("too many operations")
	case fault == LoseRequest:
		return 0, ErrLost
	case b.entries[txn.Guard].Version != txn.Version:
		return 0, kv.ErrConflict
	}
	b.apply(txn.Ops...)
	if fault == LoseReply {
		return 0, ErrLost
	}
	return b.version, nil
}

// Watch implements kv.Backend.
func (b *Backend) Watch(ctx context.Context, key string, changed func(uint64)) error {
	var version uint64
	return b.follow(ctx, func() { version = b.entries[key].Version }, func() { changed(version) })
}

// WatchPrefix implements kv.Backend.
func (b *Backend) WatchPrefix(ctx context.Context, prefix string, changed func([]kv.Entry)) error {
	var now, told []kv.Entry
	first := true
	return b.follow(ctx, func() { now = b.list(prefix) }, func() {
		if first || !kv.SameVersions(now, told) {
			first, told = false, now
			changed(slices.Clone(now))
		}
	})
}

// follow calls read under the lock and then tell outside it, now and after each change.
func (b *Backend) follow(ctx context.Context, read, tell func()) error {
	for {
		var next chan struct{}
		if err := b.call(ctx, func() { read(); next = b.changed }); err != nil {
			return err
		}
		tell()
		select {
		case <-next:
		case <-ctx.Done():
		}
	}
}

// Limits implements kv.Backend. They are the tightest of the real backends'.
func (b *Backend) Limits() kv.Limits { return kv.Limits{Ops: 64, Bytes: 360 << 10} }

// Space implements kv.Backend.
func (b *Backend) Space() kv.Space { return kv.Space{} }

// Close implements kv.Backend.
func (b *Backend) Close() error { return nil }

func (s *server) list(prefix string) []kv.Entry {
	var entries []kv.Entry
	for key, entry := range s.entries {
		if strings.HasPrefix(key, prefix) {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b kv.Entry) int { return strings.Compare(a.Key, b.Key) })
	return entries
}

func (s *server) apply(ops ...kv.Op) {
	s.version++
	for _, op := range ops {
		if held := s.leases[op.Key]; held != nil {
			delete(s.leases, op.Key)
			held.end()
		}
		if op.Delete {
			delete(s.entries, op.Key)
		} else {
			s.entries[op.Key] = kv.Entry{Key: op.Key, Value: op.Value, Version: s.version}
		}
	}
	s.wake()
}

func (s *server) wake() {
	close(s.changed)
	s.changed = make(chan struct{})
}
