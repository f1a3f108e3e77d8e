package storage

import (
	"context"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"

	"github.com/muster/muster/internal/manager/store"
)

// A quiet watch gets a bookmark after this long, or sooner after this many revisions, so that it stays inside the history.
const (
	bookmarkEvery     = 30 * time.Second
	bookmarkRevisions = 1000
)

// watchBuffer lets the server send a burst of events with one flush.
const watchBuffer = 16

// watcher reads the store's history at its client's pace, so it holds up no write.
type watcher struct {
	storage  *Storage
	audience viewer
	name     string
	options  storage.ListOptions
	events   chan watch.Event
	done     <-chan struct{}
	stop     context.CancelFunc
	// told is the last revision that the client has heard of.
	told uint64
}

// Watch implements storage.Interface.
func (s *Storage) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	name, err := s.recordKey(key, options.Recursive)
	if err != nil {
		return nil, err
	}
	from, err := s.Versioner().ParseResourceVersion(options.ResourceVersion)
	if err != nil {
		return nil, err
	}
	snapshot, err := s.syncTo(ctx, options.ResourceVersion)
	if ctx.Err() != nil {
		return watch.NewEmptyWatch(), nil
	}
	if err != nil {
		return nil, err
	}
	initial := from == 0
	if options.SendInitialEvents != nil {
		initial = *options.SendInitialEvents
	}
	if initial || from == 0 {
		from = snapshot.Revision()
	}
	ctx, stop := context.WithCancel(ctx)
	w := &watcher{
		storage: s, audience: s.audience(ctx), name: name, options: options,
		events: make(chan watch.Event, watchBuffer), done: ctx.Done(), stop: stop, told: from,
	}
	go func() {
		defer close(w.events)
		defer stop()
		if !initial || w.sendState(snapshot) {
			w.follow(from)
		}
	}()
	return w, nil
}

func (w *watcher) Stop() { w.stop() }

func (w *watcher) ResultChan() <-chan watch.Event { return w.events }

func (w *watcher) sendState(snapshot *store.Snapshot) bool {
	for record := range w.storage.scope(snapshot, w.name, "", w.options.Recursive) {
		if record = w.audience.show(snapshot, record); w.matches(record) && !w.send(watch.Added, clone(record)) {
			return false
		}
	}
	return w.options.SendInitialEvents == nil ||
		w.sendBookmark(snapshot.Revision(), map[string]string{metav1.InitialEventsAnnotationKey: "true"})
}

func (w *watcher) follow(seen uint64) {
	quiet := time.NewTicker(bookmarkEvery)
	defer quiet.Stop()
	for {
		now := w.storage.Store.Snapshot()
		if w.audience.revoked(now) {
			return
		}
		changes, err := w.audience.since(now, seen)
		if err != nil {
			w.send(watch.Error, &expired(seen).ErrStatus)
			return
		}
		for _, change := range changes {
			if !w.sendChange(now, change) {
				return
			}
		}
		seen = now.Revision()
		if seen-w.told >= bookmarkRevisions {
			w.sendBookmark(seen, nil)
		}
		select {
		case <-now.Superseded():
		case <-quiet.C:
			w.sendBookmark(seen, nil)
		case <-w.done:
			return
		}
	}
}

func (w *watcher) sendChange(now store.View, change store.Change) bool {
	inScope := change.Key == w.name || w.options.Recursive && strings.HasPrefix(change.Key, w.name)
	if change.Kind != w.storage.Kind || !inScope {
		return true
	}
	change.Before, change.After = w.audience.show(now, change.Before), w.audience.show(now, change.After)
	was, is := w.matches(change.Before), w.matches(change.After)
	if !was && !is {
		return true
	}
	w.told = change.Revision
	switch {
	case was && is:
		return w.send(watch.Modified, clone(change.After))
	case is:
		return w.send(watch.Added, clone(change.After))
	}
	last := clone(change.Before)
	last.(store.Object).SetResourceVersion(strconv.FormatUint(change.Revision, 10))
	return w.send(watch.Deleted, last)
}

func (w *watcher) matches(record store.Object) bool {
	if record == nil {
		return false
	}
	matches, err := w.options.Predicate.Matches(record.(runtime.Object))
	return matches && err == nil
}

func (w *watcher) sendBookmark(revision uint64, annotations map[string]string) bool {
	if !w.options.Predicate.AllowWatchBookmarks {
		return true
	}
	w.told = revision
	bookmark := w.storage.Kind.New()
	bookmark.SetResourceVersion(strconv.FormatUint(revision, 10))
	bookmark.SetAnnotations(annotations)
	return w.send(watch.Bookmark, bookmark.(runtime.Object))
}

func (w *watcher) send(kind watch.EventType, object runtime.Object) bool {
	select {
	case w.events <- watch.Event{Type: kind, Object: object}:
		return true
	case <-w.done:
		return false
	}
}
