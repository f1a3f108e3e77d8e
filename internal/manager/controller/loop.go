package controller

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Loop feeds one Reconciler.
type Loop struct {
	Declaration
	reconciler Reconciler
	share      Share
	queue      workqueue.TypedRateLimitingInterface[string]
	// open counts the keys that wait in the queue or are being worked on, and added the calls to Add.
	open, added atomic.Int64

	// records and log are set by NewGroup.
	records *store.Store
	log     *slog.Logger

	mu sync.Mutex
	// parked are the keys that a restore holds.
	parked sets.Set[string]
	// gathering are the keys that an input has put off for a moment.
	gathering sets.Set[string]
	// undeclared are the kinds whose reading has been reported.
	undeclared sets.Set[*store.Kind]
}

// NewLoop returns a loop over a share of the keys. Whatever Reconcile asks of the store with its context is refused
// unless the key is in the share at that very transaction, so a manager that was paused changes nothing.
func NewLoop(reconciler Reconciler, share Share) *Loop {
	l := &Loop{Declaration: reconciler.Declare(), reconciler: reconciler, share: share}
	l.parked, l.gathering, l.undeclared = sets.New[string](), sets.New[string](), sets.New[*store.Kind]()
	if l.Held == nil {
		l.Held = func(view store.View, _ string) bool { return record.Frozen(view) }
	}
	waiting := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[string]{Queue: counted{workqueue.DefaultQueue[string](), &l.open}})
	l.queue = workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](50*time.Millisecond, 10*time.Second),
		workqueue.TypedRateLimitingQueueConfig[string]{DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[string]{Queue: waiting})})
	return l
}

type counted struct {
	workqueue.Queue[string]
	open *atomic.Int64
}

func (c counted) Push(key string) {
	c.open.Add(1)
	c.Queue.Push(key)
}

// Add queues a key for a reason that is not in the store.
func (l *Loop) Add(key string) {
	l.added.Add(1)
	l.queue.Add(key)
}

func (l *Loop) start(ctx context.Context, workers *sync.WaitGroup) {
	for range cmp.Or(l.Workers, 1) {
		workers.Go(func() {
			for key, closed := l.queue.Get(); !closed && ctx.Err() == nil; key, closed = l.queue.Get() {
				l.work(ctx, key)
				l.queue.Done(key)
				l.open.Add(-1)
			}
		})
	}
}

func (l *Loop) work(ctx context.Context, key string) {
	l.mu.Lock()
	l.gathering.Delete(key)
	l.mu.Unlock()
	err := l.contain(key, func() error { return l.step(ctx, key) })
	switch {
	case err == nil || errors.Is(err, store.ErrFenced):
		l.queue.Forget(key)
	case ctx.Err() == nil:
		l.log.Warn("a step failed and will be tried again", "controller", l.Name, "key", key, "error", err)
		l.queue.AddRateLimited(key)
	}
}

func (l *Loop) step(ctx context.Context, key string) error {
	if !l.share.Holds(l.records.Snapshot(), key) {
		return nil
	}
	fenced, err := l.fence(ctx, key, key)
	if err == nil {
		return l.reconciler.Reconcile(fenced, key, l.queue)
	}
	if l.Describe == nil {
		return nil
	}
	ctx = store.WithFence(ctx, func(view store.View) bool { return l.share.Holds(view, key) && l.Held(view, key) })
	return l.Describe(store.WithGuard(ctx, l.guard(l.Describes)), key, l.queue)
}
