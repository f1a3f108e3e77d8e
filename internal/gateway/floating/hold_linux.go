package floating

import (
	"context"
	"time"
)

const (
	renewEvery = 500 * time.Millisecond
	// A claim is announced at every renewal until the address has lapsed on a hung predecessor, which answers for it till then.
	claimFor = (lifetimeSeconds + 2) * time.Second
	// remindEvery is for a neighbour that missed all of those.
	remindEvery = 10 * time.Second
	// unfitFor is how long a host that could not add the address leaves it to others.
	unfitFor = 5 * time.Second
)

// carryOut makes the link follow the election. It acts only upon a fresh decision, so the address lapses if the election hangs.
func (c *Candidate) carryOut(ctx context.Context) {
	var renewed, claimed, announced, failed time.Time
	for mayHave := true; ; {
		select {
		case <-c.decided:
		case <-ctx.Done():
			return
		}
		c.mu.Lock()
		holding, claim := c.holding, c.claim
		c.claim = false
		c.mu.Unlock()
		if claim {
			claimed = time.Now()
		}

		var err error
		switch {
		case holding && (claim || time.Since(renewed) >= renewEvery):
			err = renew(c.Address, c.link)
			renewed, mayHave = time.Now(), true
			if err == nil && (time.Since(claimed) < claimFor || time.Since(announced) > remindEvery) {
				c.segment.announce(c.Address)
				announced = time.Now()
			}
		case !holding && mayHave:
			mayHave = Release(c.Address) != nil
		}
		if err != nil {
			failed = time.Now()
		}
		if err != nil || time.Since(failed) > unfitFor {
			c.mu.Lock()
			c.failure = err
			c.mu.Unlock()
		}
	}
}
