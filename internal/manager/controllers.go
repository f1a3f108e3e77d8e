package manager

import (
	"context"
	"slices"
	"sync"

	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/controller/agents"
	"github.com/muster/muster/internal/manager/controller/app"
	"github.com/muster/muster/internal/manager/controller/claim"
	"github.com/muster/muster/internal/manager/controller/cluster"
	"github.com/muster/muster/internal/manager/controller/expiry"
	"github.com/muster/muster/internal/manager/controller/host"
	"github.com/muster/muster/internal/manager/controller/pool"
	"github.com/muster/muster/internal/manager/controller/power"
	"github.com/muster/muster/internal/manager/logins"
	"github.com/muster/muster/internal/manager/membership"
	"github.com/muster/muster/internal/manager/recovery"
	"github.com/muster/muster/internal/manager/trust"
)

// control runs the controllers for one term. Each term has new ones, which look at every record afresh.
func (p *parts) control(ctx context.Context, term membership.Term) {
	var running sync.WaitGroup
	for _, loop := range p.controllers(term) {
		running.Go(func() { loop.Run(ctx, p.records, p.Log) })
	}
	running.Wait()
}

func (p *parts) controllers(term membership.Term) []*controller.Loop {
	hosts := controller.NewLoop("hosts", 64, &host.Reconciler{Store: p.records, Presence: p.fleet.Presence}).For(term.Hosts())
	p.fleet.OnChange(hosts.Add)
	loops := []*controller.Loop{
		hosts,
		controller.NewLoop("clusters", 16, &cluster.Reconciler{Store: p.records}).For(term.Clusters()),
		controller.NewLoop("apps", 16, &app.Reconciler{Store: p.records}).For(term.Clusters()),
		controller.NewLoop("files", 2, p.depot),
	}
	loops = slices.Concat(loops, p.backupLoops(term), p.siteCALoops(term), p.siteKeyLoops(term), p.tenancyLoops(term), p.shareLoops(term))
	if !term.Leader {
		return loops
	}
	return append(loops,
		controller.NewLoop("assignment", 1, &membership.Assigner{Store: p.records}).For(term.Site()),
		controller.NewLoop("claims", 1, &claim.Reconciler{Store: p.records}).For(term.Site()),
		controller.NewLoop("ranges", 1, siteRanges{p.records}).For(term.Site()),
		controller.NewLoop("pools", 1, &pool.Reconciler{Store: p.records}).For(term.Site()),
		controller.NewLoop("power", 1, power.New(p.records)).For(term.Site()),
		controller.NewLoop("recovery", 12, &recovery.Reconciler{Store: p.records, Call: p.fleet.Call}).For(term.Site()),
		controller.NewLoop("agents", 1, &agents.Reconciler{Store: p.records}).For(term.Site()),
		controller.NewLoop("kubeconfigs", 8, trust.Sweeper{Store: p.records}).For(term.Site()),
		controller.NewLoop("logins", 1, logins.Migrator{Store: p.records}).For(term.Site()),
		controller.NewLoop("expiry", 8, &expiry.Reconciler{Store: p.records}).For(term.Site()),
	)
}
