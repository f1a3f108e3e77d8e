package store

import (
	"context"
	"errors"
	"slices"
	"time"
)

// The history is cut back to half when it has more changes or more bytes than this. Its bytes are those of the records' former
// versions. During a burst they may be as many as all present versions have, so that watches outlast it.
const (
	historyLength = 20_000
	historyBytes  = 16 << 20
	// A burst is over once there are fewer than burstChanges in burstPeriod.
	burstChanges = 200
	burstPeriod  = 2 * time.Second
)

// ErrTooOld means that the changes since a revision are no longer in memory.
var ErrTooOld = errors.New("the revision is older than the history that is kept")

// Change is one record's step from one revision to the next. Before is nil for a creation, After for a deletion.
type Change struct {
	Revision      uint64
	Kind          *Kind
	Key           string
	Before, After Object
	// BeforeSize and AfterSize are View.Size, for a change that Snapshot.Since returned.
	BeforeSize, AfterSize int
}

// Object returns the record after the change, or before it for a deletion.
func (c Change) Object() Object {
	if c.After != nil {
		return c.After
	}
	return c.Before
}

// Snapshot is every record at one revision. It never changes.
type Snapshot struct {
	state
	// history ends at this revision and has no gaps. Later snapshots append to the same array.
	history []Change
	// former sums the history's BeforeSize.
	former     int64
	superseded chan struct{}
}

// Superseded is closed once the store has a later Snapshot.
func (s *Snapshot) Superseded() <-chan struct{} { return s.superseded }

// Since returns the changes after a revision, in order, or ErrTooOld.
func (s *Snapshot) Since(revision uint64) ([]Change, error) {
	if revision >= s.revision {
		return nil, nil
	}
	count := s.revision - revision
	if count > uint64(len(s.history)) {
		return nil, ErrTooOld
	}
	return slices.Clip(s.history[uint64(len(s.history))-count:]), nil
}

func (s *Snapshot) successor(next state, changes []Change) *Snapshot {
	later := &Snapshot{state: next, history: append(s.history, changes...), former: s.former, superseded: make(chan struct{})}
	for _, change := range changes {
		later.former += int64(change.BeforeSize)
	}
	later.bound(max(historyBytes, next.bytes))
	return later
}

func (s *Snapshot) bound(bytes int64) {
	if len(s.history) <= historyLength && s.former <= bytes {
		return
	}
	for len(s.history) > historyLength/2 || s.former > bytes/2 {
		s.history, s.former = s.history[1:], s.former-int64(s.history[0].BeforeSize)
	}
	s.history = slices.Clone(s.history)
}

// endBurst drops the history that only a burst may keep, if little has changed since a revision. It returns the present one.
func (s *Store) endBurst(since uint64) uint64 {
	now := s.Snapshot()
	if now.former > historyBytes && now.revision-since < burstChanges {
		same := now.successor(now.fork(), nil)
		same.bound(historyBytes)
		s.publish(same, s.head)
	}
	return now.revision
}

// Follow calls handle with every record as a creation, and then with each change, until ctx ends.
// The snapshot passed along includes the change. A follower that falls behind the history gets the net difference.
// When the format rises it gets every record as a creation once more, so that whatever waited for that is taken up.
// If handle panics, that is logged and counted, and it goes on with the next change.
func (s *Store) Follow(ctx context.Context, handle func(*Snapshot, Change)) {
	seen := &Snapshot{state: newState()}
	for {
		now := s.Snapshot()
		changes, err := now.Since(seen.revision)
		if err != nil || seen.superseded == nil {
			changes = difference(&seen.state, &now.state)
		}
		if seen.superseded != nil && now.format != seen.format {
			empty := newState()
			changes = append(changes, difference(&empty, &now.state)...)
		}
		for _, change := range changes {
			_ = s.contain(func() error { handle(now, change); return nil }) // It has been logged and counted.
		}
		seen = now
		select {
		case <-now.superseded:
		case <-ctx.Done():
			return
		}
	}
}

func difference(before, after *state) []Change {
	var changes []Change
	for _, old := range before.items() {
		if after.find(old.kind, old.key) == nil {
			changes = append(changes, Change{Revision: after.revision, Kind: old.kind, Key: old.key, Before: old.object})
		}
	}
	for _, now := range after.items() {
		if old := before.Get(now.kind, now.key); old != now.object {
			changes = append(changes, Change{Revision: after.revision, Kind: now.kind, Key: now.key, Before: old, After: now.object})
		}
	}
	return changes
}
