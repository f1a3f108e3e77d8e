// Package memkv is a kv.Backend in memory, for tests. It passes the same suite as the real ones, and can stage their faults.
package memkv

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/muster/muster/internal/manager/kv"
)

// Fault is what happens to one commit.
type Fault int

// The faults.
const (
	None Fault = iota
	LoseRequest
	LoseReply
)

// ErrLost is the error of a commit that met a Fault.
var ErrLost = errors.New("the connection to the store broke")

// Backend is a kv.Backend. Closing it keeps its keys, so a test can open a store on it again.
type Backend struct {
	mu      sync.Mutex
	entries map[string]kv.Entry
	version uint64
	changed chan struct{}
	fault   func() Fault
}

// New returns an empty Backend.
func New() *Backend {
	return &Backend{entries: map[string]kv.Entry{}, changed: make(chan struct{})}
}

// SetFaults has next decide the fate of each commit; nil ends the faults.
func (b *Backend) SetFaults(next func() Fault) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fault = next
}

// Get implements kv.Backend.
func (b *Backend) Get(ctx context.Context, key string) (kv.Entry, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	entry := b.entries[key]
	entry.Key = key
	return entry, ctx.Err()
}

// List implements kv.Backend.
func (b *Backend) List(ctx context.Context, prefix string) ([]kv.Entry, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var entries []kv.Entry
	for key, entry := range b.entries {
		if strings.HasPrefix(key, prefix) {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b kv.Entry) int { return strings.Compare(a.Key, b.Key) })
	return entries, ctx.Err()
}

// Commit implements kv.Backend.
func (b *Backend) Commit(ctx context.Context, txn kv.Txn) (uint64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return 0, err
	}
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
	b.version++
	for _, op := range txn.Ops {
		if op.Delete {
			delete(b.entries, op.Key)
		} else {
			b.entries[op.Key] = kv.Entry{Key: op.Key, Value: op.Value, Version: b.version}
		}
	}
	close(b.changed)
	b.changed = make(chan struct{})
	if fault == LoseReply {
		return 0, ErrLost
	}
	return b.version, nil
}

// Watch implements kv.Backend.
func (b *Backend) Watch(ctx context.Context, key string, changed func(uint64)) error {
	for {
		b.mu.Lock()
		version, next := b.entries[key].Version, b.changed
		b.mu.Unlock()
		changed(version)
		select {
		case <-next:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Limits implements kv.Backend. They are the tightest of the real backends'.
func (b *Backend) Limits() kv.Limits { return kv.Limits{Ops: 64, Bytes: 370 << 10} }

// Close implements kv.Backend.
func (b *Backend) Close() error { return nil }
