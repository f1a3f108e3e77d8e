package storage

import (
	"context"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster/muster/internal/manager/store"
)

// Display is what readers are shown beyond what is stored. Its changes make no revision, and writes never see it.
//
// A watch reports such a change as a modification at the revision that the watch has reached, which may be later than the
// record's own. So a client that resumes from it neither misses nor repeats a commit.
type Display interface {
	// Covers reports whether Show could alter a record.
	Covers(record store.Object) bool
	// Show returns the record, or an altered copy.
	Show(record store.Object) store.Object
	// Hold keeps the Display current until ctx ends.
	Hold(ctx context.Context)
	// Since returns the keys that have changed since a position, the position now, and a channel that is closed after the next change.
	// If known is false, as it is for position 0, any may have changed.
	Since(position uint64) (keys []string, known bool, now uint64, changed <-chan struct{})
}

// displayed is how far a watcher has come with the Display.
type displayed struct {
	position uint64
	// unsent are the keys of the watcher's records that have changed up to position.
	unsent  []string
	changed <-chan struct{}
}

// nextDisplayed returns the first few changes of the Display, for a watcher that has reached this snapshot.
func (w *watcher) nextDisplayed(now *store.Snapshot) (events []event) {
	if len(w.displayed.unsent) == 0 {
		w.readDisplay(now)
	}
	for bytes := 0; len(w.displayed.unsent) > 0 && bytes <= watchBytes; w.displayed.unsent = w.displayed.unsent[1:] {
		key := w.displayed.unsent[0]
		if record := now.Get(w.storage.Kind, key); w.followsDisplayOf(now, record) {
			shown, size := lend(w.audience.show(now, record)), now.Size(w.storage.Kind, key)
			shown.(store.Object).SetResourceVersion(strconv.FormatUint(now.Revision(), 10))
			events, bytes, w.told = append(events, event{watch.Event{Type: watch.Modified, Object: shown}, size}), bytes+size, now.Revision()
		}
	}
	return events
}

func (w *watcher) readDisplay(now *store.Snapshot) {
	keys, known, position, changed := w.storage.Display.Since(w.displayed.position)
	var unsent []string
	if !known {
		for record := range w.storage.scope(now, w.name, "", w.options.Recursive) {
			if w.followsDisplayOf(now, record) {
				unsent = append(unsent, store.KeyOf(record))
			}
		}
	}
	for _, key := range keys {
		if w.inScope(key) && w.followsDisplayOf(now, now.Get(w.storage.Kind, key)) {
			unsent = append(unsent, key)
		}
	}
	slices.Sort(unsent)
	w.displayed = displayed{position: position, unsent: slices.Compact(unsent), changed: changed}
}

func (w *watcher) followsDisplayOf(now store.View, record store.Object) bool {
	return record != nil && w.storage.Display.Covers(record) && w.matches(w.audience.showStored(now, record))
}
