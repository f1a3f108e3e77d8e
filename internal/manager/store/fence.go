package store

import (
	"context"
	"errors"
)

// ErrFenced refuses a transaction whose writer is no longer entitled to it.
var ErrFenced = errors.New("the work has moved to another manager")

type fenceKey struct{}

// WithFence makes every Update, Decide and Sync under the returned context conditional: entitled is asked inside the transaction,
// about the state at the head. It must obey the same rules as a transaction's function.
func WithFence(ctx context.Context, entitled func(View) bool) context.Context {
	return context.WithValue(ctx, fenceKey{}, entitled)
}

// admit says why a request may not run on this state, or returns nil.
func (r *request) admit(view View) error {
	if entitled, ok := r.ctx.Value(fenceKey{}).(func(View) bool); ok && !entitled(view) {
		return ErrFenced
	}
	return r.ctx.Err()
}

type guardKey struct{}

// WithGuard has guard judge every transaction under the returned context once its function has run. An error undoes the transaction.
func WithGuard(ctx context.Context, guard func(*Tx) error) context.Context {
	return context.WithValue(ctx, guardKey{}, guard)
}

// run is the request's function and then its guard.
func (r *request) run(tx *Tx) error {
	r.running.Lock()
	defer r.running.Unlock()
	if r.left {
		return context.Canceled
	}
	if err := r.change(tx); err != nil {
		return err
	}
	if guard, ok := r.ctx.Value(guardKey{}).(func(*Tx) error); ok {
		if err := guard(tx); err != nil {
			return err
		}
	}
	return tx.failed
}
