package store

import (
	"maps"
	"slices"
)

// edit is one record's step to its next version, with all that follows from it worked out.
// It can be applied to any state that has old, and applying it calls nothing of the Kind's.
type edit struct {
	// old is nil for a creation. next has no object for a deletion.
	old, next *item
	freed     []Span
	taken     []*Owner
	// clash is set if the record's own spans overlap.
	clash     *TakenError
	reindexed []reindexing
	was, is   Charge
	// write is what goes to the backend, if the edit is a transaction's.
	write write
}

func newEdit(old, next *item) *edit {
	e := &edit{old: old, next: next}
	e.planSpans()
	e.planIndexes()
	if charge := next.kind.Charge; charge != nil {
		if old != nil {
			e.was = charge(old.object)
		}
		if next.object != nil {
			e.is = charge(next.object)
		}
	}
	return e
}

func (e *edit) before() Object {
	if e.old == nil {
		return nil
	}
	return e.old.object
}

// apply makes the next revision.
func (s *state) apply(e *edit) Change {
	s.revision++
	s.set(e)
	change := Change{Revision: s.revision, Kind: e.next.kind, Key: e.next.key, After: e.next.object, AfterSize: e.next.size}
	if e.old != nil {
		change.Before, change.BeforeSize = e.old.object, e.old.size
	}
	return change
}

func (s *state) set(e *edit) {
	if s.writer == nil {
		s.writer, s.records, s.indexes = &writer{}, maps.Clone(s.records), maps.Clone(s.indexes)
	}
	records := ownIn(s.records, e.next.kind, s.writer, keyedLess)
	if e.old != nil {
		s.tally.remove(e.old.checksum)
		s.count(e.old, e.was, -1)
	}
	if e.next.object == nil {
		records.Delete(keyed{key: e.next.key})
	} else {
		records.ReplaceOrInsert(keyed{e.next.key, e.next})
		s.tally.add(e.next.checksum)
		s.count(e.next, e.is, 1)
	}
	s.moveSpans(e)
	for _, change := range e.reindexed {
		s.reindex(e.next.key, change)
	}
}

func sorted[T any](values []T, compare func(a, b T) int) []T {
	values = slices.Clone(values)
	slices.SortFunc(values, compare)
	return values
}

// differences returns what only the first of two sorted lists has, and what only the second has.
func differences[T comparable](was, is []T, compare func(a, b T) int) (gone, come []T) {
	for len(was) > 0 && len(is) > 0 {
		switch {
		case was[0] == is[0]:
			was, is = was[1:], is[1:]
		case compare(was[0], is[0]) <= 0:
			gone, was = append(gone, was[0]), was[1:]
		default:
			come, is = append(come, is[0]), is[1:]
		}
	}
	return append(gone, was...), append(come, is...)
}
