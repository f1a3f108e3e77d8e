// Package store keeps Muster's records, and makes sure that nothing has two owners.
//
// A commit is one transaction on the backend: compare and swap the head, write the records, write a log entry.
// Every manager follows the log into memory and reads from there. Transactions are functions. Update runs them one after another
// on the state at the head, and again if another manager got there first. Decide runs them side by side on snapshots,
// and commits them if what they read still holds at the head. Either way they are serializable across managers.
package store

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/manager/kv"
)

const (
	backendTimeout = 10 * time.Second
	// confirmEvery bounds how long a watch that hangs in silence can keep the state stale.
	confirmEvery = 2 * time.Second
)

var (
	// ErrClosed is returned once the store is closed.
	ErrClosed = errors.New("the store is closed")
	// ErrTooLarge refuses a transaction that does not fit one commit on the backend.
	ErrTooLarge = errors.New("the write is too large for one transaction of the store")
)

// Options configure a Store.
type Options struct {
	Kinds []*Kind
	// Key is a keyring.Ring: one key or more, which open the Sealed kinds. See KeyNamer for the one that seals.
	Key []byte
	// FirstFormat is the format that an empty store gets; by default Format.
	FirstFormat int
	// OnDamage, if set, is told when the store is too damaged to be followed any further.
	OnDamage func(error)
	// MayCommit, if set, is asked before each commit. Its error fails the transactions, and nothing is written.
	MayCommit func() error
	Log       *slog.Logger
}

// Store is the records of one site. It is safe for concurrent use.
type Store struct {
	backend kv.Backend
	codec   *codec
	log     *slog.Logger

	firstFormat int
	onDamage    func(error)
	mayCommit   func() error

	current  atomic.Pointer[Snapshot]
	requests chan *request
	tickets  *tickets
	// moved has the head's version as the watch last told it.
	moved chan uint64

	commits, conflicts, panics atomic.Uint64

	// These belong to the committing goroutine.
	head  head
	large largeEntries
	pace  pace

	closed  <-chan struct{}
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Open returns once every record is loaded, so nothing is ever decided from a partial state.
func Open(ctx context.Context, backend kv.Backend, options Options) (*Store, error) {
	codec, err := newCodec(options.Kinds, options.Key)
	if err != nil {
		return nil, err
	}
	s := &Store{backend: backend, codec: codec, log: options.Log, requests: make(chan *request, 1024), moved: make(chan uint64, 1), tickets: newTickets(backend)}
	s.firstFormat, s.onDamage, s.mayCommit = cmp.Or(options.FirstFormat, Format), options.OnDamage, options.MayCommit
	if s.log == nil {
		s.log = slog.New(slog.DiscardHandler)
	}
	if err := s.load(ctx); err != nil {
		return nil, err
	}
	ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	s.closed = ctx.Done()
	s.running.Go(func() { s.commitLoop(ctx) })
	s.running.Go(func() { s.watchHead(ctx) })
	s.running.Go(func() { s.keepConfirming(ctx) })
	s.running.Go(func() { s.tickets.watch(ctx) })
	return s, nil
}

// Close stops the store. It leaves the backend open.
func (s *Store) Close() {
	s.cancel()
	s.running.Wait()
}

// Snapshot returns the newest state that this manager has seen. Another manager may be ahead of it.
func (s *Store) Snapshot() *Snapshot { return s.current.Load() }

// Commits returns how many commits this manager has made since it opened the store.
func (s *Store) Commits() uint64 { return s.commits.Load() }

// Sync returns a state that has every write acknowledged before the call, by any manager.
func (s *Store) Sync(ctx context.Context) (*Snapshot, error) {
	if err := s.Update(ctx, func(*Tx) error { return nil }); err != nil {
		return nil, err
	}
	return s.Snapshot(), nil
}

// Update runs change as one transaction and returns once it is durable. If change returns an error, nothing is written,
// and that verdict too was reached at a confirmed head. After any other error the write may or may not have happened.
//
// change may run more than once, and even after Update has given up. It holds up every other write,
// so it must be quick, do no I/O, and not call the Store.
func (s *Store) Update(ctx context.Context, change func(*Tx) error) error {
	return s.submit(&request{ctx: ctx, change: change})
}

type queuedKey struct{}

// WhenQueued has queued called once a transaction under the returned context can no longer be overtaken by a later Update.
func WhenQueued(ctx context.Context, queued func()) context.Context {
	return context.WithValue(ctx, queuedKey{}, queued)
}

func (s *Store) submit(r *request) error {
	r.done = make(chan error, 1)
	defer r.leave()
	queue := s.requests
	for {
		select {
		case queue <- r:
			queue = nil
			if queued, ok := r.ctx.Value(queuedKey{}).(func()); ok {
				queued()
			}
		case err := <-r.done:
			return err
		case <-r.ctx.Done():
			return r.ctx.Err()
		case <-s.closed:
			return ErrClosed
		}
	}
}

func (s *Store) publish(next *Snapshot, at head) {
	next.freeze()
	s.head, next.backend = at, s.backend
	if old := s.current.Swap(next); old != nil {
		close(old.superseded)
	}
}
