package manager

import (
	"context"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/manager/membership/peer"
)

const (
	clockPath = peer.Prefix + "clock"
	// lookEvery is the shortest jump that is sure to be seen.
	lookEvery = 500 * time.Millisecond
)

// serveClock answers another manager. The gate refuses that while this one's own clock is not believed.
func serveClock(*http.Request, struct{}) (time.Time, error) { return time.Now(), nil }

func (p *parts) watchClock(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) { _ = p.clock.Check() }, lookEvery)
}

// settleClock asks the other managers for the time, and reports whether this one's clock is believed again.
func (p *parts) settleClock(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	var mu sync.Mutex
	var shown []time.Time
	var asking sync.WaitGroup
	for _, other := range p.peers.Others() {
		asking.Go(func() {
			if shows, err := peer.Post[time.Time](ctx, p.peers, other, clockPath, struct{}{}); err == nil {
				mu.Lock()
				defer mu.Unlock()
				shown = append(shown, *shows)
			}
		})
	}
	asking.Wait()
	return p.clock.Settle(shown)
}
