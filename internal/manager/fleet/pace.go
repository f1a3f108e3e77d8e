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
	reportedPerMember = 4 << 10
	reportedAtOnce    = 4 << 20
	leastReport       = 4 << 10
)

// paces has a *rate.Limiter for each host. It outlasts the stream, so connecting again gains nothing.
type paces struct{ byHost sync.Map }

// await holds up the stream of a host that reports too much. Each report that differs is a write to the store,
// and whoever is root on the host decides how many do.
func (p *paces) await(view store.View, host string, bytes int) {
	stored, known := p.byHost.Load(host)
	if !known {
		stored, _ = p.byHost.LoadOrStore(host, rate.NewLimiter(reportedPerSecond, reportedAtOnce))
	}
	allowance, perSecond := stored.(*rate.Limiter), reportedPerSecond
	if holder, _ := record.HolderOf(view, host); holder != nil && holder.Steward == host {
		perSecond += reportedPerMember * len(holder.Members)
	}
	allowance.SetLimit(rate.Limit(perSecond))
	time.Sleep(allowance.ReserveN(time.Now(), max(bytes, leastReport)).Delay())
}
