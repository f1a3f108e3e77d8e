package fleet

import (
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// What one host may report. A steward tells of every node, and so may say more in a larger cluster.
const (
	reportedPerSecond = 64 << 10
	reportedPerClaim  = 4 << 10
	reportedAtOnce    = 4 << 20
	leastReport       = 4 << 10
)

// paces has a pace for each host. That outlasts the stream, so connecting again gains nothing.
type paces struct{ byHost sync.Map }

// pace is a host's allowance while one cluster, or none, holds it.
type pace struct {
	*rate.Limiter
	holder string
}

// await holds up a report of a host that reports too much, and returns false if closed ends the wait. Each report that differs
// is a write to the store, and whoever is root on the host decides how many do. Nothing is taken in advance, so there is never a debt.
func (p *paces) await(view store.View, host string, bytes int, closed <-chan struct{}) bool {
	cluster, perSecond := "", rate.Limit(reportedPerSecond)
	if holder, _ := record.HolderOf(view, host); holder != nil {
		if cluster = holder.Name; holder.Steward == host {
			perSecond += rate.Limit(reportedPerClaim * len(holder.Claims))
		}
	}
	stored, _ := p.byHost.Load(host)
	allowance, known := stored.(pace)
	if !known || allowance.holder != cluster {
		allowance = pace{Limiter: rate.NewLimiter(perSecond, reportedAtOnce), holder: cluster}
		p.byHost.Store(host, allowance)
	}
	allowance.SetLimit(perSecond)
	for bytes = min(max(bytes, leastReport), reportedAtOnce); !allowance.AllowN(time.Now(), bytes); {
		seconds := (float64(bytes) - allowance.Tokens()) / float64(perSecond)
		select {
		case <-time.After(time.Duration(seconds*float64(time.Second)) + time.Millisecond):
		case <-closed:
			return false
		}
	}
	return true
}
