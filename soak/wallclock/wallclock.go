//go:build linux && amd64

// Package wallclock sets the wall clock of one process, as `date -s` does for a machine, and leaves its monotonic clock alone.
// Linux has no namespace for that clock, and Go reads it without a C library, so the runtime's pointer into the vDSO is replaced.
package wallclock

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

var (
	// seconds is added to each reading of the wall clock.
	seconds int64
	install = sync.OnceValue(redirect)
)

// redirect reports false if the runtime has no vDSO to call.
func redirect() bool

// Set puts the clock ahead of the machine's by whole seconds, or behind it.
func Set(ahead time.Duration) error {
	if !install() {
		return errors.ErrUnsupported
	}
	atomic.StoreInt64(&seconds, int64(ahead/time.Second))
	return nil
}
