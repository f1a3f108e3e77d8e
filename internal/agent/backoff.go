package agent

import (
	"context"
	"math/rand/v2"
	"time"
)

// backoff spaces out attempts, with jitter so that a fleet does not return in one instant.
type backoff struct{ ceiling time.Duration }

func newBackoff() *backoff { return &backoff{ceiling: 200 * time.Millisecond} }

// wait reports false if ctx ended first.
func (b *backoff) wait(ctx context.Context) bool {
	delay := b.ceiling/4 + rand.N(b.ceiling*3/4)
	b.ceiling = min(2*b.ceiling, 4*time.Second)
	select {
	case <-time.After(delay):
		return true
	case <-ctx.Done():
		return false
	}
}
