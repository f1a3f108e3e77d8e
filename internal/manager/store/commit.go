package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/manager/kv"
)

type request struct {
	ctx    context.Context
	change func(*Tx) error
	// decision is set if change has run already.
	decision *decision
	done     chan error
	// running is held while change runs, which it never does once left says that its caller has gone.
	running sync.Mutex
	left    bool
}

// leave lets the caller use again whatever change writes to.
func (r *request) leave() {
	r.running.Lock()
	defer r.running.Unlock()
	r.left = true
}

// batch is the transactions that share one commit.
type batch struct {
	state
	changes []Change
	writes  []write
	bytes   int
	// verdicts has one entry for each request taken, in order.
	verdicts []error
}

// errBehind means that a batch was worked out on a state that is not the newest.
var errBehind = errors.New("another manager has committed")

func (s *Store) commitLoop(ctx context.Context) {
	period := time.NewTicker(burstPeriod)
	defer period.Stop()
	var waiting []*request
	for revision := uint64(0); ctx.Err() == nil; {
		if len(waiting) == 0 {
			moved := s.moved
			if len(s.requests) > 0 {
				// A busy rival always has a new commit, and must not keep requests waiting.
				moved = nil
			}
			select {
			case r := <-s.requests:
				waiting = s.pace.gather(ctx, s.requests, append(waiting, r), s.backend.Limits().Ops/2)
			case version := <-moved:
				// Any trouble is for the next confirmation to report.
				_ = s.reach(ctx, version)
				continue
			case <-period.C:
				revision = s.endBurst(revision)
				continue
			case <-ctx.Done():
				return
			}
		}
		// Catching up first spares a swap that would be lost, which costs the backend as much as one that is won.
		select {
		case version := <-s.moved:
			_ = s.reach(ctx, version)
		default:
		}
		waiting = drain(s.requests, waiting)
		b := s.prepare(waiting)
		var err error
		switch {
		case !slices.ContainsFunc(b.verdicts, func(verdict error) bool { return !errors.Is(verdict, errConflict) }):
			// All of them run again, so there is nothing to confirm.
		case s.changesNothing(b):
			b, err = s.confirm(ctx, b, waiting)
		case s.tickets.mustQueue():
			s.tickets.await(ctx)
			if err = s.catchUp(ctx, s.peek); err == nil {
				continue
			}
		default:
			err = s.commit(ctx, b)
		}
		if errors.Is(err, errBehind) {
			continue
		}
		s.tickets.leave(ctx)
		for i, verdict := range b.verdicts {
			if err != nil {
				verdict = err
			}
			waiting[i].done <- verdict
		}
		waiting = slices.Delete(waiting, 0, len(b.verdicts))
	}
}

func (s *Store) changesNothing(b *batch) bool { return len(b.writes) == 0 && b.format == s.head.Format }

// confirm makes a batch that writes nothing linearizable, so it must read the head with get and never with peek.
// The requests came before that read, so the state at that head is new enough for them.
func (s *Store) confirm(ctx context.Context, b *batch, waiting []*request) (*batch, error) {
	from := s.head.Commit
	if err := s.catchUp(ctx, s.get); err != nil || s.head.Commit == from {
		return b, err
	}
	if b = s.prepare(waiting); !s.changesNothing(b) {
		return b, errBehind
	}
	return b, nil
}

// prepare runs as many of the requests as fit one commit, and at least one.
func (s *Store) prepare(requests []*request) *batch {
	limits := s.backend.Limits()
	// The head, the log entry and the ticket take three operations and a few bytes.
	fits := func(writes, bytes int) bool { return writes <= limits.Ops-3 && bytes <= limits.Bytes-1024 }

	b := &batch{state: s.Snapshot().fork()}
	for _, r := range requests {
		tx := &Tx{state: b.fork(), codec: s.codec}
		err := s.contain(func() error {
			switch err := r.admit(tx); {
			case err != nil:
				return err
			case r.decision != nil:
				return r.decision.replay(tx)
			}
			return r.run(tx)
		})
		bytes := 0
		for _, w := range tx.writes {
			bytes += w.cost()
		}
		switch {
		case err != nil:
		case !fits(len(tx.writes), bytes):
			err = fmt.Errorf("%w: %d records of %d KiB compressed, where %d records and %d KiB fit",
				ErrTooLarge, len(tx.writes), bytes/2>>10, limits.Ops-3, limits.Bytes/2>>10)
		case len(b.writes) > 0 && !fits(len(b.writes)+len(tx.writes)+mostTrimmed, b.bytes+bytes):
			return b
		default:
			b.state, b.bytes = tx.state, b.bytes+bytes
			b.changes, b.writes = append(b.changes, tx.changes...), append(b.writes, tx.writes...)
		}
		b.verdicts = append(b.verdicts, err)
	}
	return b
}

// commit makes a batch durable. With errBehind, nothing was written and the store has caught up.
func (s *Store) commit(ctx context.Context, b *batch) error {
	if s.mayCommit != nil {
		if err := s.mayCommit(); err != nil {
			return err
		}
	}
	from := s.head
	entry := logEntry{commit: from.Commit + 1, writes: b.writes}
	_, _ = rand.Read(entry.id[:])
	to := head{Format: b.format, Commit: entry.commit, Revision: b.revision, tally: b.tally}

	txn := entry.txn(from, to)
	// One operation is left for the ticket.
	large, deletions := s.large.after(entry, logBudget(b.Room()), s.backend.Limits().Ops-len(txn.Ops)-1)
	txn.Ops = slices.Clip(append(txn.Ops, deletions...))

	attempt, cancel := context.WithTimeout(ctx, backendTimeout)
	began := time.Now()
	version, err := s.backend.Commit(attempt, s.tickets.spend(txn))
	cancel()
	switch {
	case err == nil:
		to.version, s.large = version, large
		s.commits.Add(1)
		s.tickets.spent()
		s.pace.committed(time.Since(began), len(b.verdicts))
		s.publish(s.Snapshot().successor(b.state, b.changes), to)
		return nil
	case errors.Is(err, kv.ErrConflict):
		s.tickets.lost++
		return s.fallBehind(ctx)
	}
	if err = s.settle(ctx, entry, txn, err); err == nil {
		s.large = large
	}
	return err
}

// fallBehind follows a lost swap, which proves that the head has a later version.
func (s *Store) fallBehind(ctx context.Context) error {
	return cmp.Or(s.reach(ctx, s.head.version+1), errBehind)
}

// settle finds out what became of a commit whose reply was lost. The request may still be on its way, so reading proves
// nothing until the head has moved. A second request settles it: only one of the two can swap the head.
func (s *Store) settle(ctx context.Context, entry logEntry, txn kv.Txn, cause error) error {
	var winner logEntry
	unsettled := wait.ExponentialBackoffWithContext(ctx, wait.Backoff{Duration: 50 * time.Millisecond, Factor: 1.6, Steps: 5}, func(ctx context.Context) (bool, error) {
		again, cancel := context.WithTimeout(ctx, backendTimeout)
		defer cancel()
		if _, cause = s.backend.Commit(again, txn); cause == nil || errors.Is(cause, kv.ErrConflict) {
			winner, cause = s.readLog(ctx, entry.commit)
		}
		return cause == nil, nil
	})
	switch {
	case unsettled != nil:
		s.log.Error("the store does not take writes", "error", cause)
		return fmt.Errorf("the store did not confirm the write, which may or may not have happened: %w", cause)
	case winner.id != entry.id:
		return s.fallBehind(ctx)
	}
	s.commits.Add(1)
	return s.catchUp(ctx, s.get)
}
