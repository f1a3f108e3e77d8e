package controller

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync/atomic"
)

// Panicked is what is logged when a controller panics.
const Panicked = "a controller panicked; this is a fault in Muster, so please report it"

var panics atomic.Uint64

// Panics returns how many panics controllers have had in this process.
func Panics() uint64 { return panics.Load() }

// Contain turns a panic in a part of a Reconcile into an error: in a goroutine that it starts, or in the work on one of many subjects.
// ctx is the Reconcile's. Outside a Loop nothing is contained.
func Contain(ctx context.Context, work func() error) error {
	if s, inLoop := ctx.Value(stepKey{}).(step); inLoop {
		return s.loop.contain(s.key, work)
	}
	return work()
}

// contain turns a panic into an error. One record that a controller cannot bear would otherwise end each manager that took it on.
func (l *Loop) contain(key string, work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			panics.Add(1)
			err = fmt.Errorf("panic: %v", cause)
			l.log.Error(Panicked, "controller", l.Name, "key", key, "error", err, "stack", string(debug.Stack()))
		}
	}()
	return work()
}
