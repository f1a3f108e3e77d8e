package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/manager/kv"
)

const maxWaiting = 512

type request struct {
	ctx    context.Context
	change func(*Tx) error
	// decision is set if change has run already.
	decision *decision
	done     chan error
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
	var waiting []*request
	for ctx.Err() == nil {
		if len(waiting) == 0 {
			select {
			case r := <-s.requests:
				waiting = append(waiting, r)
			case <-ctx.Done():
				return
			}
		}
		waiting = s.gather(waiting)
		b := s.prepare(waiting)
		var err error
		switch {
		case !slices.ContainsFunc(b.verdicts, func(verdict error) bool { return !errors.Is(verdict, errConflict) }):
			// All of them run again, so there is nothing to confirm.
		case s.changesNothing(b):
			b, err = s.confirm(ctx, b, waiting)
		case s.tickets.mustQueue():
			s.tickets.await(ctx)
			if err = s.catchUp(ctx); err == nil {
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
		waiting = waiting[len(b.verdicts):]
	}
}

func (s *Store) changesNothing(b *batch) bool { return len(b.writes) == 0 && b.format == s.head.Format }

func (s *Store) gather(waiting []*request) []*request {
	for len(waiting) < maxWaiting && len(s.requests) > 0 {
		waiting = append(waiting, <-s.requests)
	}
	return waiting
}

// confirm settles a batch that writes nothing. Its requests came before the head was read, so the state
// at that head is new enough for them, however far other managers have moved it since.
func (s *Store) confirm(ctx context.Context, b *batch, waiting []*request) (*batch, error) {
	from := s.head.Commit
	if err := s.catchUp(ctx); err != nil || s.head.Commit == from {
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
	from := s.head
	entry := logEntry{commit: from.Commit + 1, writes: b.writes}
	_, _ = rand.Read(entry.id[:])
	to := head{Format: b.format, Commit: entry.commit, Revision: b.revision, tally: b.tally}

	txn := entry.txn(from, to)
	// One operation is left for the ticket.
	large, deletions := s.large.after(entry, logBudget(b.Room()), s.backend.Limits().Ops-len(txn.Ops)-1)
	txn.Ops = slices.Clip(append(txn.Ops, deletions...))

	attempt, cancel := context.WithTimeout(ctx, backendTimeout)
	version, err := s.backend.Commit(attempt, s.tickets.spend(txn))
	cancel()
	switch {
	case err == nil:
		to.version, s.large = version, large
		s.commits.Add(1)
		s.tickets.spent()
		s.publish(s.Snapshot().successor(b.state, b.changes), to)
		return nil
	case errors.Is(err, kv.ErrConflict):
		s.tickets.lost = true
		return s.fallBehind(ctx)
	}
	if err = s.settle(ctx, entry, txn, err); err == nil {
		s.large = large
	}
	return err
}

func (s *Store) fallBehind(ctx context.Context) error {
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	return errBehind
}

// settle finds out what became of a commit whose reply was lost. The request may still be on its way, so reading proves
// nothing until the head has moved. Sending it again moves the head one way or the other, and cannot apply it twice.
func (s *Store) settle(ctx context.Context, entry logEntry, txn kv.Txn, cause error) error {
	const attempts = 5
	for attempt := range attempts {
		pause(ctx, time.Duration(attempt)*50*time.Millisecond)
		again, cancel := context.WithTimeout(ctx, backendTimeout)
		_, err := s.backend.Commit(again, txn)
		cancel()
		if err != nil && !errors.Is(err, kv.ErrConflict) {
			cause = err
			continue
		}
		winner, err := s.readLog(ctx, entry.commit)
		switch {
		case err != nil:
			cause = err
		case winner.id != entry.id:
			return s.fallBehind(ctx)
		default:
			s.commits.Add(1)
			return s.catchUp(ctx)
		}
	}
	s.log.Error("the store does not take writes", "error", cause)
	return fmt.Errorf("the store did not confirm the write, which may or may not have happened: %w", cause)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
