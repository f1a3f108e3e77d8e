package store

import (
	"fmt"
	"runtime/debug"
)

// Panicked is what is logged for a PanicError.
const Panicked = "a transaction or a follower of the store panicked; this is a fault in Muster, so please report it"

// PanicError ends a transaction whose function, fence or guard, or a callback of one of its kinds, has panicked. Nothing was written.
type PanicError struct{ Cause string }

func (e *PanicError) Error() string {
	return fmt.Sprintf("Muster has a fault, and nothing was written (panic: %s); please report it with the manager's log", e.Cause)
}

// Panics returns how many panics the store has contained since it was opened.
func (s *Store) Panics() uint64 { return s.panics.Load() }

// contain turns a panic into an error. Otherwise one record that makes some code panic would end every manager that worked on it.
func (s *Store) contain(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.panics.Add(1)
			s.log.Error(Panicked, "panic", cause, "stack", string(debug.Stack()))
			err = &PanicError{Cause: fmt.Sprint(cause)}
		}
	}()
	return work()
}
