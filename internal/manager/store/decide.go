package store

import (
	"context"
	"errors"
	"sync"
)

// mostConflicts is how often Decide runs a function on a snapshot before it hands it to the serial step.
const mostConflicts = 3

var errConflict = errors.New("what the transaction read has changed")

// decision is a transaction that has run on a snapshot: its reads and writes in their order, and how it ended.
type decision struct {
	base     *Snapshot
	steps    []step
	format   int
	verdict  error
	readsAll bool
}

// step is a write if it has an edit. Otherwise it is a read: of the record at key, or of something that holds checks again.
type step struct {
	edit *edit
	// kind, if set, is the only one whose records the read depends on.
	kind  *Kind
	key   string
	found *item
	holds func(*state) bool
}

func (d *decision) note(next step) { d.steps = append(d.steps, next) }

var decisions = sync.Pool{New: func() any { return new(decision) }}

// Decide is Update without holding up other writes. change runs in the caller's goroutine, on the newest snapshot.
// Its writes, or its error, count only if all that it read is the same at the head; otherwise it runs again, and at last as an Update.
// A record that it has written has no resourceVersion until Decide returns.
//
// A run that writes nothing and returns nil ends Decide at once, though another manager may be ahead of the snapshot.
// That suits a caller that is told when the snapshot moves. Any other needs Update, or Sync first.
func (s *Store) Decide(ctx context.Context, change func(*Tx) error) error {
	for range mostConflicts {
		again, err := s.decide(&request{ctx: ctx, change: change})
		if !errors.Is(err, errConflict) {
			return err
		}
		if s.conflicts.Add(1); !again {
			break
		}
	}
	return s.Update(ctx, change)
}

// decide is one attempt. With errConflict it says whether another is worth making.
func (s *Store) decide(r *request) (again bool, err error) {
	d := decisions.Get().(*decision)
	d.base = s.Snapshot()
	tx := &Tx{state: d.base.fork(), codec: s.codec, decision: d}
	admitted := false
	d.verdict = s.contain(func() error {
		if err := r.admit(&d.base.state); err != nil {
			return err
		}
		admitted = true
		return r.run(tx)
	})
	tx.decision, d.format = nil, tx.format
	_, panicked := errors.AsType[*PanicError](d.verdict)
	switch again = !d.readsAll; {
	case !admitted && errors.Is(d.verdict, ErrFenced):
		// The snapshot may be outdated, so the fence is asked again at the head.
		return false, errConflict
	case panicked || !admitted:
		return false, d.verdict
	case d.verdict != nil || len(tx.writes) > 0 || d.format != d.base.format:
		r.decision = d
		if err = s.submit(r); err != nil {
			// The serial step may still have the decision.
			return again, err
		}
	}
	clear(d.steps)
	*d = decision{steps: d.steps[:0]}
	decisions.Put(d)
	return false, nil
}

// replay repeats a decision's steps in a transaction at the head. If every read gives the same answer there,
// running the function again would make the same writes.
func (d *decision) replay(tx *Tx) error {
	if tx.format != d.base.format {
		return errConflict
	}
	head := tx.fork()
	for _, next := range d.steps {
		switch {
		case next.edit != nil:
			tx.enter(next.edit)
		case next.kind != nil && head.records[next.kind] == d.base.records[next.kind]:
		case next.holds != nil:
			if !next.holds(&tx.state) {
				return errConflict
			}
		case tx.find(next.kind, next.key) != next.found:
			return errConflict
		}
	}
	tx.format = d.format
	return d.verdict
}

// Conflicts returns how often Decide has had to run a function again since the store was opened.
func (s *Store) Conflicts() uint64 { return s.conflicts.Load() }

// Draft returns a transaction on the newest state that is never committed. It is the caller's own, and holds up no other.
func (s *Store) Draft(ctx context.Context) (*Tx, error) {
	view, err := s.Sync(ctx)
	if err != nil {
		return nil, err
	}
	return &Tx{state: view.fork(), codec: s.codec}, nil
}
