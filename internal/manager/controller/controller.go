// Package controller runs control loops. Each loop lives in a package of its own below this one,
// says which fields it owns, and meets the others only through records.
package controller

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/muster/muster/internal/manager/store"
)

// Reconciler brings one key's records to where they should be. It may be cut off or run twice at any point.
type Reconciler interface {
	// Notice is called for every record at the start and for every change after. It queues the keys that may need work.
	Notice(view *store.Snapshot, change store.Change, queue Queue)
	// Reconcile never runs twice at once for one key. After an error it is tried again, with backoff.
	Reconcile(ctx context.Context, key string, queue Queue) error
}

// Queue takes keys to reconcile. A key that is already waiting is not added twice.
type Queue interface {
	Add(key string)
	AddAfter(key string, delay time.Duration)
}

// Share is the keys that are this manager's to reconcile.
type Share interface {
	Holds(view store.View, key string) bool
	// Moved returns the keys that a change may have given to this manager.
	Moved(view *store.Snapshot, change store.Change) []string
}

// everything is the Share of work that concerns no other manager.
type everything struct{}

func (everything) Holds(store.View, string) bool                { return true }
func (everything) Moved(*store.Snapshot, store.Change) []string { return nil }

// Loop feeds one Reconciler.
type Loop struct {
	name       string
	workers    int
	reconciler Reconciler
	share      Share
	queue      workqueue.TypedRateLimitingInterface[string]
}

// NewLoop returns a loop that reconciles so many keys at a time. Workers that wait for a commit share it,
// so many of them are what batches the store's writes.
func NewLoop(name string, workers int, reconciler Reconciler) *Loop {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[string](50*time.Millisecond, 10*time.Second)
	return &Loop{name: name, workers: workers, reconciler: reconciler, share: everything{}, queue: workqueue.NewTypedRateLimitingQueue(backoff)}
}

// For limits the loop to a share. Whatever Reconcile asks of the store with its context is then refused
// unless the key is in the share at that very transaction, so a manager that was paused changes nothing.
func (l *Loop) For(share Share) *Loop {
	l.share = share
	return l
}

// Add queues a key for a reason that is not in the store.
func (l *Loop) Add(key string) { l.queue.Add(key) }

// Run works until ctx ends.
func (l *Loop) Run(ctx context.Context, records *store.Store, log *slog.Logger) {
	var workers sync.WaitGroup
	for range l.workers {
		workers.Go(func() {
			for l.next(ctx, records, log) {
			}
		})
	}
	records.Follow(ctx, func(view *store.Snapshot, change store.Change) {
		l.reconciler.Notice(view, change, l.queue)
		for _, key := range l.share.Moved(view, change) {
			l.queue.Add(key)
		}
	})
	l.queue.ShutDown()
	workers.Wait()
}

func (l *Loop) next(ctx context.Context, records *store.Store, log *slog.Logger) bool {
	key, closed := l.queue.Get()
	if closed || ctx.Err() != nil {
		return false
	}
	defer l.queue.Done(key)
	holds := func(view store.View) bool { return l.share.Holds(view, key) }
	err := store.ErrFenced
	if holds(records.Snapshot()) {
		err = l.reconciler.Reconcile(store.WithFence(ctx, holds), key, l.queue)
	}
	if err == nil || errors.Is(err, store.ErrFenced) {
		l.queue.Forget(key)
	} else if ctx.Err() == nil {
		log.Warn("a step failed and will be tried again", "controller", l.name, "key", key, "error", err)
		l.queue.AddRateLimited(key)
	}
	return true
}
