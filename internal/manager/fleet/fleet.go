// Package fleet is the manager's side of the agents: it enrols them, holds their streams, sends each its plan,
// and knows who is alive. That knowledge lives in memory; the host controller stores what changes.
// An agent may be connected to any manager, and a Link records which.
package fleet

import (
	"context"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/lru"

	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/clock"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/display"
	"github.com/muster/muster/internal/manager/filestore"
	"github.com/muster/muster/internal/manager/membership/peer"
	"github.com/muster/muster/internal/manager/store"
)

// Config is what a Fleet works with.
type Config struct {
	// Name and Version are this manager's.
	Name      string
	Version   string
	Store     *store.Store
	Site      *auth.Site
	Peers     *peer.Client
	Files     *filestore.Store
	Steps     *display.Board
	Heartbeat time.Duration
	Clock     *clock.Guard
	Log       *slog.Logger
}

// Fleet is the agents that this manager hears from.
type Fleet struct {
	Config

	downloads chan struct{}
	paces     paces
	replans   workqueue.TypedInterface[subject]
	seals     sealQueue
	// signers are the clusters' CAs that have signed lately, by their pki.Pair.
	signers  *lru.Cache
	renewals *rate.Limiter
	// streams counts the sessions that are being served.
	streams  atomic.Int64
	panics   atomic.Uint64
	stopped  atomic.Bool
	cutOff   atomic.Bool
	onChange atomic.Pointer[func(host string)]

	mu sync.Mutex
	// hosts are those that this manager judges, and those that have a stream to it.
	hosts map[string]*link
	// lastArrival is when the latest awaited agent connected.
	lastArrival time.Time
}

// New returns a Fleet that has heard from nobody.
func New(config Config) *Fleet {
	const parallelDownloads, signersKept = 32, 256
	return &Fleet{
		Config: config, hosts: map[string]*link{}, downloads: make(chan struct{}, parallelDownloads),
		replans: workqueue.NewTyped[subject](), seals: sealQueue{due: workqueue.NewTyped[string](), waiting: sets.New[string](), resting: map[string]time.Time{}},
		signers: lru.New(signersKept), renewals: rate.NewLimiter(renewalsPerSecond, 2*renewalsPerSecond),
	}
}

// Run sends agents their plans and seals as the records change. When ctx ends it closes every stream.
func (f *Fleet) Run(ctx context.Context) {
	var workers sync.WaitGroup
	// With two, one large cluster does not hold up the others' plans.
	for range 2 {
		workers.Go(func() { work(f, f.replans, f.replan) })
	}
	// With one, a host that changes clusters gets their seals in order.
	workers.Go(func() { work(f, f.seals.due, f.seal) })
	streams, all := byKind(f.streamInputs()), byKind(slices.Concat(f.streamInputs(), f.planInputs(), f.sealInputs()))
	var first uint64
	f.Store.Follow(ctx, func(view *store.Snapshot, change store.Change) {
		inputs := all
		// The first view comes with every record as a creation, for which one round of plans will do.
		if first == 0 {
			first = view.Revision()
			f.replans.Add(subject{})
		}
		if view.Revision() == first {
			inputs = streams
		}
		for _, input := range inputs[change.Kind] {
			input.Notice(view, change, nil)
		}
	})
	f.stopped.Store(true)
	f.dropAgents()
	f.replans.ShutDown()
	f.seals.due.ShutDown()
	workers.Wait()
}

func byKind(inputs []controller.Input) map[*store.Kind][]controller.Input {
	sorted := map[*store.Kind][]controller.Input{}
	for _, input := range inputs {
		for _, kind := range input.Kinds {
			if input.Notice != nil {
				sorted[kind] = append(sorted[kind], input)
			}
		}
	}
	return sorted
}

func work[K comparable](f *Fleet, queue workqueue.TypedInterface[K], do func(K)) {
	for key, closed := queue.Get(); !closed && !f.stopped.Load(); key, closed = queue.Get() {
		f.contain(func() bool { do(key); return true })
		queue.Done(key)
	}
}

// Panicked is what is logged for a panic that was contained.
const Panicked = "serving an agent panicked; this is a fault in Muster, so please report it"

// contain keeps a panic over one host or one cluster from ending the manager. It returns what do does, or false after a panic.
func (f *Fleet) contain(do func() bool) bool {
	defer func() {
		if cause := recover(); cause != nil {
			f.panics.Add(1)
			f.Log.Error(Panicked, "cause", cause, "stack", string(debug.Stack()))
		}
	}()
	return do()
}

// Panics returns how many panics have been contained.
func (f *Fleet) Panics() uint64 { return f.panics.Load() }

func (f *Fleet) session(host string) *session {
	f.mu.Lock()
	defer f.mu.Unlock()
	if l := f.hosts[host]; l != nil {
		return l.session
	}
	return nil
}

func (f *Fleet) sessions() []*session {
	f.mu.Lock()
	defer f.mu.Unlock()
	var all []*session
	for _, l := range f.hosts {
		if l.session != nil {
			all = append(all, l.session)
		}
	}
	return all
}
