// Package kv is the contract between Muster's store and what keeps its bytes.
// It asks only for what both etcd and Consul can give: no revisions to watch from, and one condition in a transaction.
package kv

import (
	"context"
	"errors"
	"slices"
)

// ErrConflict means that a transaction's condition did not hold and nothing was written.
// Any other error from Commit leaves open whether the transaction took effect.
var ErrConflict = errors.New("the key has changed")

// Entry is a key as it stands.
type Entry struct {
	Key   string
	Value []byte
	// Version changes whenever the value does. It is 0 for a key that does not exist.
	Version uint64
}

// Op writes or deletes one key.
type Op struct {
	Key    string
	Value  []byte
	Delete bool
}

// Txn applies all of its Ops or none, on condition that Guard is still at Version.
// No key may be in Ops twice, and Ops must give Guard a new value.
type Txn struct {
	Guard   string
	Version uint64
	Ops     []Op
}

// Limits bound one Txn.
type Limits struct {
	Ops int
	// Bytes counts keys and values.
	Bytes int
}

// Backend keeps keys durably. Each of these reads is linearizable.
type Backend interface {
	Get(ctx context.Context, key string) (Entry, error)
	// List returns, in key order, all that starts with prefix at one instant.
	List(ctx context.Context, prefix string) ([]Entry, error)
	// Keys is List without the values.
	Keys(ctx context.Context, prefix string) ([]string, error)
	// DeletePrefix deletes all that starts with prefix, at one instant. A prefix is text, not a path: "a" covers "ab".
	DeletePrefix(ctx context.Context, prefix string) error
	// Commit returns the Guard's new version.
	Commit(ctx context.Context, txn Txn) (uint64, error)
	// Watch calls changed with the key's version, now and after it changes, until ctx ends or the watch breaks.
	// It is a hint: it may skip versions and repeat them.
	Watch(ctx context.Context, key string, changed func(version uint64)) error
	// WatchPrefix calls changed with all that starts with prefix, in key order, now and after each change or deletion,
	// until ctx ends or the watch breaks; the caller then watches again. It may skip states and repeat them, but never goes back.
	WatchPrefix(ctx context.Context, prefix string, changed func([]Entry)) error
	// Hold writes a key that exists for as long as this process renews it, and takes it from whoever held it before.
	// ctx bounds only the call. A holder may be paused past its lease, so holding a key excludes nobody: guard the write.
	Hold(ctx context.Context, key string, value []byte) (Lease, error)
	Limits() Limits
	// Space never blocks, and may be some seconds old.
	Space() Space
	Close() error
}

// Forgetter is a Backend that keeps the earlier values of keys for a while.
type Forgetter interface {
	// Forget drops them now.
	Forget(ctx context.Context) error
}

// Peeker is a Backend whose servers can answer without asking each other.
type Peeker interface {
	// Peek is Get from the nearest server's copy. What it returns was committed, and may be outdated.
	Peek(ctx context.Context, key string) (Entry, error)
}

// KeysOf returns the entries' keys.
func KeysOf(entries []Entry) []string {
	keys := make([]string, len(entries))
	for i, entry := range entries {
		keys[i] = entry.Key
	}
	return keys
}

// SameVersions reports whether two listings show the same state.
func SameVersions(a, b []Entry) bool {
	return slices.EqualFunc(a, b, func(a, b Entry) bool { return a.Key == b.Key && a.Version == b.Version })
}
