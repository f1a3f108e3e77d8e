package manager

import (
	"context"
	"sync"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/backup/offsite"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/controller/agents"
	"github.com/muster/muster/internal/manager/controller/app"
	"github.com/muster/muster/internal/manager/controller/backups"
	"github.com/muster/muster/internal/manager/controller/claim"
	"github.com/muster/muster/internal/manager/controller/cluster"
	"github.com/muster/muster/internal/manager/controller/expiry"
	"github.com/muster/muster/internal/manager/controller/files"
	"github.com/muster/muster/internal/manager/controller/host"
	"github.com/muster/muster/internal/manager/controller/pool"
	"github.com/muster/muster/internal/manager/controller/power"
	"github.com/muster/muster/internal/manager/controller/recovery"
	"github.com/muster/muster/internal/manager/controller/rekey"
	"github.com/muster/muster/internal/manager/controller/site"
	"github.com/muster/muster/internal/manager/controller/tenancy"
	"github.com/muster/muster/internal/manager/fleet"
	"github.com/muster/muster/internal/manager/membership"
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
	keeper := &backups.Keeper{Manager: p.Name, Store: p.records, Backend: p.Backend, Dir: p.Dir.backups(), Log: p.Log}
	loops := []*controller.Loop{
		hosts,
		controller.NewLoop("clusters", 16, &cluster.Reconciler{Store: p.records}).For(term.Clusters()),
		controller.NewLoop("apps", 16, &app.Reconciler{Store: p.records}).For(term.Clusters()),
		controller.NewLoop("files", 2, &files.Reconciler{Store: p.records, Files: p.fileStore}),
		controller.NewLoop("backups", 1, keeper),
		controller.NewLoop("renewals", 1, fleet.Renewals{Fleet: p.fleet}),
		controller.NewLoop("key-file", 1, &rekey.Holder{Manager: p.keys}),
		controller.NewLoop("tenant-migration", 1, &tenancy.Migrator{Store: p.records, Manager: p.Name, Groups: p.site.GroupsByNamespace(api.RoleTenant), Log: p.Log}),
	}
	if !term.Leader {
		return loops
	}
	sender := &offsite.Sender{Store: p.records, Backups: p.Dir.backups(), Files: p.files, Obtain: p.fileStore.Obtain}
	copies := controller.NewLoop("copies", 2, &backups.Copier{Sender: sender, Log: p.Log}).For(term.Site())
	keeper.Taken = func() { copies.Add(backups.CopyKey) }
	return append(loops, copies,
		controller.NewLoop("site-ca", 1, p.rotator).For(term.Site()),
		controller.NewLoop("encryption-key", 1, &rekey.Leader{Manager: p.keys}).For(term.Site()),
		controller.NewLoop("offboarding", 2, p.offboarder).For(term.Site()),
		controller.NewLoop("tenants", 2, &tenancy.Counter{Store: p.records}).For(term.Site()),
		controller.NewLoop("assignment", 1, &site.Assigner{Store: p.records}).For(term.Site()),
		controller.NewLoop("claims", 1, &claim.Reconciler{Store: p.records}).For(term.Site()),
		controller.NewLoop("ranges", 1, site.Ranges{Store: p.records}).For(term.Site()),
		controller.NewLoop("pools", 1, &pool.Reconciler{Store: p.records}).For(term.Site()),
		controller.NewLoop("power", 1, power.New(p.records)).For(term.Site()),
		controller.NewLoop("recovery", 12, &recovery.Reconciler{Store: p.records, Call: p.fleet.Call}).For(term.Site()),
		controller.NewLoop("agents", 1, &agents.Reconciler{Store: p.records}).For(term.Site()),
		controller.NewLoop("kubeconfigs", 8, expiry.Kubeconfigs{Store: p.records}).For(term.Site()),
		controller.NewLoop("logins", 1, tenancy.LoginMigrator{Store: p.records}).For(term.Site()),
		controller.NewLoop("expiry", 8, &expiry.Reconciler{Store: p.records}).For(term.Site()),
	)
}
