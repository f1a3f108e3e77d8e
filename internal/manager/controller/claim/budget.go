package claim

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/muster/muster/internal/manager/store"
)

// A tenant's refused clusters get a tenth of the time, after a first second.
const (
	shareOfTime = 10
	timeAhead   = time.Second
	// A commit that takes longer is the store's doing, which must not cost a tenant ten times as long.
	longestCommit = 100 * time.Millisecond
)

// budget is one tenant's share of the manager's time, in microseconds.
type budget struct{ *rate.Limiter }

func newBudget() budget {
	return budget{rate.NewLimiter(rate.Limit(time.Second.Microseconds()/shareOfTime), int(timeAhead.Microseconds()))}
}

// spend returns when the tenant may go on.
func (b budget) spend(now time.Time, took time.Duration) time.Time {
	var delay time.Duration
	for ; took > 0; took -= timeAhead {
		delay = b.ReserveN(now, int(min(took, timeAhead).Microseconds())).DelayFrom(now)
	}
	return now.Add(delay)
}

// stopwatch times an attempt, without the waits for a store that is slow or away.
type stopwatch struct{ began time.Time }

func (w *stopwatch) update(ctx context.Context, records *store.Store, change func(*store.Tx) error) error {
	defer func(asked time.Time) { w.began = w.began.Add(max(time.Since(asked)-longestCommit, 0)) }(time.Now())
	return records.Update(ctx, change)
}

func (w *stopwatch) took() time.Duration { return time.Since(w.began) }
