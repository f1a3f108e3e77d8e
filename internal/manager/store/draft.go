package store

import "context"

// Draft returns a transaction on the newest state that is never committed. It is the caller's own, and holds up no other.
func (s *Store) Draft(ctx context.Context) (*Tx, error) {
	// Only the committing goroutine may fork a state that others share.
	var draft *Tx
	if err := s.Update(ctx, func(tx *Tx) error { draft = tx.Fork(); return nil }); err != nil {
		return nil, err
	}
	return draft, nil
}

// Fork returns a draft that starts from what tx sees. Neither sees the other's later writes.
func (tx *Tx) Fork() *Tx { return &Tx{state: tx.fork(), codec: tx.codec} }

// Decide is Update for a controller.
func (s *Store) Decide(ctx context.Context, change func(*Tx) error) error {
	return s.Update(ctx, change)
}
