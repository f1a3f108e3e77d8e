package store

import "iter"

// Each way to read a Tx notes, for a decision, how to tell whether another state gives the same answer.

func (tx *Tx) read(kind *Kind, key string) *item {
	found := tx.find(kind, key)
	if tx.decision != nil {
		tx.decision.note(step{kind: kind, key: key, found: found})
	}
	return found
}

// readValue notes a read that has one answer.
func readValue[T comparable](tx *Tx, of func(*state) T) T {
	seen := of(&tx.state)
	if tx.decision != nil {
		tx.decision.note(step{holds: func(now *state) bool { return of(now) == seen }})
	}
	return seen
}

// Ask returns a question's answer. In Decide only the answer must be the same at the head, whatever it was worked out from.
// It is for a question about figures that move with most writes. The question must obey the rules of a transaction's function.
func Ask[T comparable](view View, question func(View) T) T {
	if tx, ok := view.(*Tx); ok {
		return readValue(tx, func(s *state) T { return question(s) })
	}
	return question(view)
}

// readRange notes a sequence as far as it is consumed. kind is the only one whose records can alter it, or nil.
func readRange[T comparable](tx *Tx, kind *Kind, of func(*state) iter.Seq[T]) iter.Seq[T] {
	return func(yield func(T) bool) {
		// The loop's body may write. Freezing keeps that from changing the tree that the loop walks.
		tx.freeze()
		if tx.decision == nil {
			of(&tx.state)(yield)
			return
		}
		read := &consumed[T]{of: of}
		tx.decision.note(step{kind: kind, holds: read.holds})
		for next := range of(&tx.state) {
			if read.seen = append(read.seen, next); !yield(next) {
				return
			}
		}
		read.ended = true
	}
}

type consumed[T comparable] struct {
	of   func(*state) iter.Seq[T]
	seen []T
	// ended is set if the reader has also learnt that nothing follows.
	ended bool
}

func (c *consumed[T]) holds(now *state) bool {
	rest := c.seen
	for next := range c.of(now) {
		if len(rest) == 0 {
			return !c.ended
		}
		if next != rest[0] {
			return false
		}
		rest = rest[1:]
	}
	return len(rest) == 0
}

// Get implements View.
func (tx *Tx) Get(kind *Kind, key string) Object {
	tx.noteKind(kind)
	if found := tx.read(kind, key); found != nil {
		return found.object
	}
	return nil
}

// Size implements View.
func (tx *Tx) Size(kind *Kind, key string) int {
	if found := tx.read(kind, key); found != nil {
		return found.size
	}
	return 0
}

// Scan implements View.
func (tx *Tx) Scan(kind *Kind, prefix, from string) iter.Seq[Object] {
	tx.noteKind(kind)
	return readRange(tx, kind, func(s *state) iter.Seq[Object] { return s.Scan(kind, prefix, from) })
}

// Lookup implements View.
func (tx *Tx) Lookup(index *Index, first, last string) iter.Seq[Entry] {
	return readRange(tx, nil, func(s *state) iter.Seq[Entry] { return s.Lookup(index, first, last) })
}

// Owners implements View.
func (tx *Tx) Owners(wanted Span) iter.Seq[Owner] {
	return readRange(tx, nil, func(s *state) iter.Seq[Owner] { return s.Owners(wanted) })
}

// Runs implements View.
func (tx *Tx) Runs(wanted Span) iter.Seq[Span] {
	return readRange(tx, nil, func(s *state) iter.Seq[Span] { return s.Runs(wanted) })
}

// Usage implements View.
func (tx *Tx) Usage(account string) Usage {
	return readValue(tx, func(s *state) Usage { return s.Usage(account) })
}

// Revision implements View. Every write moves it, so in Decide it counts as reading everything.
func (tx *Tx) Revision() uint64 {
	if tx.decision != nil {
		tx.decision.readsAll = true
	}
	return readValue(tx, (*state).Revision)
}

// Room implements View. Its figures move with every write, so Decide commits on condition of Room.IsShort alone.
func (tx *Tx) Room() Room {
	room := tx.state.Room()
	if short := room.IsShort(); tx.decision != nil {
		tx.decision.note(step{holds: func(now *state) bool { return now.Room().IsShort() == short }})
	}
	return room
}

// sealerFor returns the key that seals a kind, or nil.
func (tx *Tx) sealerFor(kind *Kind) (*sealer, error) {
	if !kind.Sealed {
		return nil, nil
	}
	with, err := tx.codec.current(&tx.state)
	if tx.decision != nil {
		tx.decision.note(step{holds: func(now *state) bool {
			current, _ := tx.codec.current(now)
			return current == with
		}})
	}
	return with, err
}
