package kv

import (
	"context"
	"errors"
	"sync"
	"time"
)

// lastCalls is how long calls may go on with a server once the next is in use.
const lastCalls = 2 * time.Second

// Rotation sends every call to one server of a store, and moves on to the next when that one fails.
// Spreading calls over all of them would let a single frozen server stall a share of the calls for as long as it is frozen.
type Rotation[Server any] struct {
	servers []Server
	atFault func(error) bool

	mu      sync.Mutex
	current int
	lasts   context.Context
	leave   context.CancelFunc
}

// NewRotation starts with the first server. atFault tells the errors that another server might not have returned.
func NewRotation[Server any](servers []Server, atFault func(error) bool) *Rotation[Server] {
	r := &Rotation[Server]{servers: servers, atFault: atFault}
	r.lasts, r.leave = context.WithCancel(context.Background())
	return r
}

// Once makes a call that must not be repeated. The call's context ends soon after the rotation has left its server.
func (r *Rotation[Server]) Once(ctx context.Context, call func(context.Context, Server) error) error {
	_, err := r.try(ctx, call)
	return err
}

// Each repeats a call until a server has answered or all have failed.
func (r *Rotation[Server]) Each(ctx context.Context, call func(context.Context, Server) error) (err error) {
	for range r.servers {
		var failed bool
		if failed, err = r.try(ctx, call); !failed || ctx.Err() != nil {
			break
		}
	}
	return err
}

func (r *Rotation[Server]) try(ctx context.Context, call func(context.Context, Server) error) (failed bool, err error) {
	r.mu.Lock()
	current, lasts := r.current, r.lasts
	r.mu.Unlock()
	bounded, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(lasts, cancel)()

	err = call(bounded, r.servers[current%len(r.servers)])
	if err == nil || errors.Is(ctx.Err(), context.Canceled) || bounded.Err() == nil && !r.atFault(err) {
		return false, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current == current && len(r.servers) > 1 {
		time.AfterFunc(lastCalls, r.leave)
		r.current++
		r.lasts, r.leave = context.WithCancel(context.Background())
	}
	return true, err
}
