package kv

import "context"

// Forgetter is a Backend that keeps the earlier values of keys for a while.
type Forgetter interface {
	// Forget drops them now.
	Forget(ctx context.Context) error
}
