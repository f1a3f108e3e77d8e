package store

import (
	"context"
	"errors"
	"slices"

	"github.com/muster/muster/internal/manager/kv"
)

// Expunge empties the log's entries that have a value of one record which matches. A manager that has yet to read such an
// entry takes it as overwritten, and loads the store afresh.
func (s *Store) Expunge(ctx context.Context, kind *Kind, key string, matches func(Object) bool) error {
	path := pathOf(kind, key)
	holds := func(w write) bool {
		if w.Path != path || len(w.Value) == 0 {
			return false
		}
		earlier, err := s.codec.unpack(path, w.Value)
		return err != nil || matches(earlier.object)
	}
	for slot := range uint64(logSlots) {
		stored, err := s.get(ctx, logKey(slot))
		if err != nil {
			return err
		}
		if entry, err := parseLogEntry(stored.Value); err != nil || !slices.ContainsFunc(entry.writes, holds) {
			continue
		}
		emptying, cancel := context.WithTimeout(ctx, backendTimeout)
		_, err = s.backend.Commit(emptying, kv.Txn{Guard: logKey(slot), Version: stored.Version, Ops: []kv.Op{{Key: logKey(slot), Value: logEntry{}.encode()}}})
		cancel()
		// A conflict means that a new commit has taken the slot.
		if err != nil && !errors.Is(err, kv.ErrConflict) {
			return err
		}
	}
	return nil
}
