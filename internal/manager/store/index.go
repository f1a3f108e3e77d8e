package store

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// Index finds the records of one Kind by something other than their keys. It is kept in memory only.
type Index struct {
	// Keys returns what a record is found under. It depends on that record alone, and others may be found under the same.
	Keys func(Object) []string
}

// Entry says that the record with this Key is found under Indexed.
type Entry struct{ Indexed, Key string }

func entryLess(a, b Entry) bool {
	if order := strings.Compare(a.Indexed, b.Indexed); order != 0 {
		return order < 0
	}
	return a.Key < b.Key
}

func (s *state) Lookup(index *Index, first, last string) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		if entries, found := s.indexes[index]; found {
			entries.AscendGreaterOrEqual(Entry{Indexed: first}, func(next Entry) bool { return next.Indexed <= last && yield(next) })
		}
	}
}

// reindexing is what an edit changes in one index.
type reindexing struct {
	index          *Index
	dropped, added []string
}

func (x *Index) keysOf(object Object) []string {
	if object == nil {
		return nil
	}
	return x.Keys(object)
}

func (e *edit) planIndexes() {
	for _, index := range e.next.kind.Indexes {
		was, is := index.keysOf(e.before()), index.keysOf(e.next.object)
		if !slices.Equal(was, is) {
			dropped, added := differences(slices.Compact(sorted(was, cmp.Compare)), slices.Compact(sorted(is, cmp.Compare)), cmp.Compare)
			e.reindexed = append(e.reindexed, reindexing{index, dropped, added})
		}
	}
}

func (s *state) reindex(key string, change reindexing) {
	entries := ownIn(s.indexes, change.index, s.writer, entryLess)
	for _, indexed := range change.dropped {
		entries.Delete(Entry{indexed, key})
	}
	for _, indexed := range change.added {
		entries.ReplaceOrInsert(Entry{indexed, key})
	}
}
