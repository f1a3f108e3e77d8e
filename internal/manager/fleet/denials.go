package fleet

import (
	"sync/atomic"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/manager/trust"
	"github.com/muster/muster/internal/protocol"
)

// denialGuard keeps a restored store's plans from a control-plane host until its report shows that they cannot undo a revocation.
type denialGuard struct{ heard, safe atomic.Bool }

// filter returns what of a plan may be sent, and whether to send anything.
func (g *denialGuard) filter(view store.View, plan protocol.Plan) (protocol.Plan, bool) {
	if plan.Node == nil || plan.Node.ControlPlane == nil || g.safe.Load() || record.Restores.Get(view, record.SiteName) == nil {
		return plan, true
	}
	// The rest includes the order to upgrade, which is the way out.
	plan.Node = nil
	return plan, g.heard.Load()
}

// judge checks each of the host's reports. If the host still gets no plan, it puts the reason in the report.
func (g *denialGuard) judge(f *Fleet, host string, report *protocol.Report) *protocol.Report {
	if g.safe.Load() {
		return report
	}
	view := f.Store.Snapshot()
	why := trust.WhyUnsafeToPlan(view, host, report)
	g.safe.Store(why == "")
	g.heard.Store(true)
	if record.Restores.Get(view, record.SiteName) != nil {
		f.replans.Add(subject{host: host})
	}
	if why != "" && (report.Progress == nil || report.Progress.Problem == "") {
		if report.Progress == nil {
			report.Progress = &api.HostProgress{Step: "waiting for a plan"}
		}
		report.Progress.Problem = why
	}
	return report
}

// boundDenials leaves the rest to trust.TakeBack, which takes only well-formed entries.
func boundDenials(d *protocol.Denials) {
	if d == nil {
		return
	}
	const mostCutoffs, longestUser = 128, 253
	d.Revoked = first(d.Revoked, protocol.MaxUnlisted)
	for i, id := range d.Revoked {
		d.Revoked[i] = clip(id, 16)
	}
	for user := range d.Cutoffs {
		if len(user) > longestUser || len(d.Cutoffs) > mostCutoffs {
			delete(d.Cutoffs, user)
		}
	}
}
