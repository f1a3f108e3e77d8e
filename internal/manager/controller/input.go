package controller

import (
	"time"

	"github.com/muster/muster/internal/manager/store"
)

// Input is kinds that a controller reads, and what a change to them queues.
// At the start, and when the store's format rises, every record is seen as a creation.
type Input struct {
	Kinds []*store.Kind
	// Notice is nil for kinds that queue nothing. Calls to it never overlap.
	Notice func(view *store.Snapshot, change store.Change, queue Queue)
}

// Change is a store.Change to one table, with the queue that it may add to.
type Change[P store.Object] struct {
	Queue
	// View includes the change, and perhaps later ones.
	View *store.Snapshot
	Key  string
	// Before is nil for a creation, and After for a deletion. Object is whichever there is, After first.
	Before, After, Object P
	// Created and Deleted say which of the two are nil.
	Created, Deleted bool
}

// IsNewSpec reports whether the record has come, gone, given way to another of its name, or has a new generation.
func (c Change[P]) IsNewSpec() bool {
	return c.Created || c.Deleted || c.Before.GetUID() != c.After.GetUID() || c.Before.GetGeneration() != c.After.GetGeneration()
}

// Table is a store.Table, or one without its Put and Delete.
type Table[P store.Object] interface {
	~struct{ *store.Kind }
	Changed(store.Change) (before, after P, ok bool)
}

// On calls notice with each change to a table.
func On[P store.Object, T Table[P]](table T, notice func(Change[P])) Input {
	return Input{Kinds: []*store.Kind{store.Table[P](table).Kind}, Notice: func(view *store.Snapshot, change store.Change, queue Queue) {
		before, after, _ := table.Changed(change)
		notice(Change[P]{
			Queue: queue, View: view, Key: change.Key, Before: before, After: after, Object: change.Object().(P),
			Created: change.Before == nil, Deleted: change.After == nil,
		})
	}}
}

// Keys queues what a function returns for each change.
func Keys(keys func(store.View, store.Change) []string, kinds ...*store.Kind) Input {
	return Input{Kinds: kinds, Notice: func(view *store.Snapshot, change store.Change, queue Queue) {
		for _, key := range keys(view, change) {
			queue.Add(key)
		}
	}}
}

// SameKey queues the key of the record that changed.
func SameKey(kinds ...*store.Kind) Input {
	return Input{Kinds: kinds, Notice: func(_ *store.Snapshot, change store.Change, queue Queue) { queue.Add(change.Key) }}
}

// Wakes queues one key on any change.
func Wakes(key string, kinds ...*store.Kind) Input { return Gathers(key, 0, kinds...) }

// Gathers is Wakes after a delay, so that a burst of changes costs one run.
func Gathers(key string, delay time.Duration, kinds ...*store.Kind) Input {
	return Input{Kinds: kinds, Notice: func(_ *store.Snapshot, _ store.Change, queue Queue) { queue.AddAfter(key, delay) }}
}

// Consults is for kinds whose changes make no work, always come with a change to another input, or are found by polling.
func Consults(kinds ...*store.Kind) Input { return Input{Kinds: kinds} }

// When narrows an Input to the changes for which matters returns true.
func (in Input) When(matters func(store.View, store.Change) bool) Input {
	return Input{Kinds: in.Kinds, Notice: func(view *store.Snapshot, change store.Change, queue Queue) {
		if matters(view, change) {
			in.Notice(view, change, queue)
		}
	}}
}
