package storage

import (
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"

	"github.com/muster/muster/internal/manager/auth/meter"
	"github.com/muster/muster/internal/manager/store"
)

// A quiet watch gets a bookmark after this long, or sooner after this many revisions, so that it stays inside the history.
const (
	bookmarkEvery     = 30 * time.Second
	bookmarkRevisions = 1000
)

const (
	// watchBuffer lets the server send a burst of events with one flush.
	watchBuffer = 16
	// watchBytes is how much a watcher takes from the history at a time, and puts in its buffer, beyond one event.
	watchBytes = 64 << 10
)

// watcher reads the store's history at its client's pace, so it holds up no write. While it waits for the client it has no
// snapshot, so it keeps in memory only the few records that it is about to send.
type watcher struct {
	storage  *Storage
	audience viewer
	name     string
	options  storage.ListOptions
	events   chan watch.Event
	stop     context.CancelFunc
	// told is the last revision that the client has heard of.
	told uint64
	// buffered counts the bytes since events was last seen empty.
	buffered  int
	displayed displayed
}

type event struct {
	watch.Event
	size int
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
	w := &watcher{storage: s, audience: s.audience(ctx), name: name, options: options, events: make(chan watch.Event, watchBuffer), told: from}
	var state []event
	if initial {
		if s.Display != nil {
			_, _, w.displayed.position, _ = s.Display.Since(0)
		}
		if state, err = w.state(ctx, snapshot); err != nil {
			return nil, err
		}
	}
	ctx, w.stop = context.WithCancel(ctx)
	if s.Display != nil {
		s.Display.Hold(ctx)
	}
	go w.run(ctx, state, from)
	return w, nil
}

func (w *watcher) Stop() { w.stop() }

func (w *watcher) ResultChan() <-chan watch.Event { return w.events }

func (w *watcher) state(ctx context.Context, snapshot *store.Snapshot) (events []event, err error) {
	charge := w.storage.newCharge(ctx, snapshot)
	for record := range w.storage.scope(snapshot, w.name, "", w.options.Recursive) {
		if err := charge.pass(); err != nil {
			return nil, err
		}
		if record = w.audience.show(snapshot, record); w.matches(record) {
			events = append(events, event{watch.Event{Type: watch.Added, Object: record.(runtime.Object)}, charge.take(record)})
		}
	}
	if w.options.SendInitialEvents != nil {
		events = append(events, w.bookmark(snapshot.Revision(), map[string]string{metav1.InitialEventsAnnotationKey: "true"})...)
	}
	return events, charge.settle()
}

func (w *watcher) run(ctx context.Context, state []event, seen uint64) {
	defer close(w.events)
	defer w.stop()
	if !w.send(ctx, state) {
		return
	}
	meter.Of(ctx).Release()
	quiet := time.NewTicker(bookmarkEvery)
	defer quiet.Stop()
	for {
		events, reached, superseded, err := w.next(seen)
		if errors.Is(err, store.ErrTooOld) {
			w.fail(ctx, expired(seen))
		}
		if err != nil {
			return
		}
		if seen = reached; seen-w.told >= bookmarkRevisions {
			events = append(events, w.bookmark(seen, nil)...)
		}
		if !w.send(ctx, events) {
			return
		}
		if superseded == nil {
			continue
		}
		time.Sleep(meter.Of(ctx).Pause())
		select {
		case <-superseded:
		case <-w.displayed.changed:
		case <-quiet.C:
			w.send(ctx, w.bookmark(seen, nil))
		case <-ctx.Done():
			return
		}
	}
}

var errRevoked = errors.New("the watcher has lost its rights")

// next returns the first few events after a revision, and the revision that they reach. superseded is nil if more are waiting.
func (w *watcher) next(seen uint64) (events []event, reached uint64, superseded <-chan struct{}, err error) {
	now := w.storage.Store.Snapshot()
	if w.audience.revoked(now) {
		return nil, 0, nil, errRevoked
	}
	changes, err := w.audience.since(now, seen)
	if err != nil {
		return nil, 0, nil, err
	}
	bytes := 0
	for _, change := range changes {
		if e, concerns := w.eventOf(now, change); concerns {
			events, bytes, w.told = append(events, e), bytes+e.size, change.Revision
		}
		if bytes > watchBytes {
			return events, change.Revision, nil, nil
		}
	}
	if w.storage.Display != nil {
		if events = append(events, w.nextDisplayed(now)...); len(w.displayed.unsent) > 0 {
			return events, now.Revision(), nil, nil
		}
	}
	return events, now.Revision(), now.Superseded(), nil
}

func (w *watcher) inScope(key string) bool {
	return key == w.name || w.options.Recursive && strings.HasPrefix(key, w.name)
}

func (w *watcher) eventOf(now store.View, change store.Change) (e event, concerns bool) {
	if change.Kind != w.storage.Kind || !w.inScope(change.Key) {
		return e, false
	}
	change.Before, change.After = w.audience.showStored(now, change.Before), w.audience.show(now, change.After)
	switch was, is := w.matches(change.Before), w.matches(change.After); {
	case was && is:
		return event{watch.Event{Type: watch.Modified, Object: change.After.(runtime.Object)}, change.AfterSize}, true
	case is:
		return event{watch.Event{Type: watch.Added, Object: change.After.(runtime.Object)}, change.AfterSize}, true
	case was:
		last := lend(change.Before)
		last.(store.Object).SetResourceVersion(strconv.FormatUint(change.Revision, 10))
		return event{watch.Event{Type: watch.Deleted, Object: last}, change.BeforeSize}, true
	}
	return e, false
}

func (w *watcher) matches(record store.Object) bool {
	if record == nil {
		return false
	}
	matches, err := w.options.Predicate.Matches(record.(runtime.Object))
	return matches && err == nil
}

// bookmark returns no event for a client that takes none.
func (w *watcher) bookmark(revision uint64, annotations map[string]string) []event {
	if !w.options.Predicate.AllowWatchBookmarks {
		return nil
	}
	w.told = revision
	bookmark := w.storage.Kind.New()
	bookmark.SetResourceVersion(strconv.FormatUint(revision, 10))
	bookmark.SetAnnotations(annotations)
	return []event{{Event: watch.Event{Type: watch.Bookmark, Object: bookmark.(runtime.Object)}}}
}

// send reports whether the watch goes on.
func (w *watcher) send(ctx context.Context, events []event) bool {
	for _, e := range events {
		if err := meter.Of(ctx).Stream(ctx, e.size); err != nil {
			if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
				w.fail(ctx, refusal)
			}
			return false
		}
		if !w.awaitRoom(ctx, e.size) || !w.put(ctx, watch.Event{Type: e.Type, Object: lend(e.Object.(store.Object))}) {
			return false
		}
	}
	return true
}

// awaitRoom bounds the buffer in bytes. A channel does not say when it is empty, so this looks again, ever less often.
func (w *watcher) awaitRoom(ctx context.Context, size int) bool {
	hasRoom := func(context.Context) (bool, error) { return len(w.events) == 0 || w.buffered+size <= watchBytes, nil }
	backoff := wait.Backoff{Duration: 50 * time.Microsecond, Factor: 2, Cap: time.Second, Steps: math.MaxInt}
	if backoff.DelayFunc().Until(ctx, true, true, hasRoom) != nil {
		return false
	}
	if len(w.events) == 0 {
		w.buffered = 0
	}
	w.buffered += size
	return true
}

func (w *watcher) fail(ctx context.Context, why *apierrors.StatusError) {
	w.put(ctx, watch.Event{Type: watch.Error, Object: &why.ErrStatus})
}

func (w *watcher) put(ctx context.Context, e watch.Event) bool {
	select {
	case w.events <- e:
		return true
	case <-ctx.Done():
		return false
	}
}
