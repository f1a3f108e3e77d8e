package store

import (
	"context"
	"time"
)

const (
	maxWaiting = 512
	// rivalsFor is how long another manager counts as busy after its last commit.
	rivalsFor = time.Second
)

// pace makes a busy store's commits fewer and larger. A commit of any size costs every server of the backend a write to disk
// and several messages, and may make another manager lose its swap. A writer that is alone never waits.
// It belongs to the committing goroutine.
type pace struct {
	// took is the duration of the last commit, and shared is set if that served several requests.
	took   time.Duration
	shared bool
	// own and rival are when this manager and another last committed.
	own, rival time.Time
}

func (p *pace) committed(took time.Duration, requests int) {
	p.took, p.shared, p.own = took, requests > 1, time.Now()
}

// gap is the most time that is left between two commits. Beside rivals it keeps the head free most of the time, so few swaps are lost.
func (p *pace) gap() time.Duration {
	if time.Since(p.rival) < rivalsFor {
		return min(8*p.took, 30*time.Millisecond)
	}
	return min(2*p.took, 5*time.Millisecond)
}

// gather adds to waiting for as long as requests keep coming, until it has enough or the next commit is due.
func (p *pace) gather(ctx context.Context, requests <-chan *request, waiting []*request, enough int) []*request {
	waiting = drain(requests, waiting)
	gap := p.gap()
	for had := 0; (p.shared || len(waiting) > 1) && had < len(waiting) && len(waiting) < enough && time.Since(p.own) < gap; {
		had = len(waiting)
		select {
		case <-time.After(min(gap/3, gap-time.Since(p.own))):
			waiting = drain(requests, waiting)
		case <-ctx.Done():
		}
	}
	return waiting
}

func drain(requests <-chan *request, waiting []*request) []*request {
	for len(waiting) < maxWaiting && len(requests) > 0 {
		waiting = append(waiting, <-requests)
	}
	return waiting
}
