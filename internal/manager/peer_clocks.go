package manager

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/muster/muster/internal/manager/membership/peer"
)

const clockPath = peer.Prefix + "clock"

// serveClock answers another manager. The gate refuses that while this one's own clock is not believed.
func serveClock(*http.Request, struct{}) (time.Time, error) { return time.Now(), nil }

// settleClock asks the other managers for the time, and reports whether this one's clock is believed again.
func (p *parts) settleClock(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	var mu sync.Mutex
	var shown []time.Time
	var asking sync.WaitGroup
	others := p.peers.Others()
	for _, other := range others {
		asking.Go(func() {
			if shows, err := peer.Post[time.Time](ctx, p.peers, other, clockPath, struct{}{}); err == nil {
				mu.Lock()
				defer mu.Unlock()
				shown = append(shown, *shows)
			}
		})
	}
	asking.Wait()
	return p.clock.Settle(shown, len(others) == 0)
}
