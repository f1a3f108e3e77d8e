package record

import (
	"iter"

	"github.com/muster/muster/internal/manager/store"
)

// afterAll ends a search for all the keys that start alike.
const afterAll = "\xff"

func indexBy[P store.Object](keys func(P) []string) *store.Index {
	return &store.Index{Keys: func(object store.Object) []string { return keys(object.(P)) }}
}

// unlessEmpty is the keys of a record that is found under one term, or under none.
func unlessEmpty(term string) []string {
	if term == "" {
		return nil
	}
	return []string{term}
}

// indexed yields, in order, the keys of the records that are found under a term.
func indexed(view store.View, index *store.Index, term string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for entry := range view.Lookup(index, term, term) {
			if !yield(entry.Key) {
				return
			}
		}
	}
}
