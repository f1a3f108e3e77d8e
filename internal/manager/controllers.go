package manager

import (
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/controller/app"
	"github.com/muster/muster/internal/manager/controller/claim"
	"github.com/muster/muster/internal/manager/controller/cluster"
	"github.com/muster/muster/internal/manager/controller/expiry"
	"github.com/muster/muster/internal/manager/controller/host"
	"github.com/muster/muster/internal/manager/controller/pool"
	"github.com/muster/muster/internal/manager/controller/power"
)

func (p *parts) controllers() []*controller.Loop {
	hosts := controller.NewLoop("hosts", 64, &host.Reconciler{Store: p.records, Presence: p.fleet.Presence})
	p.fleet.Changed = hosts.Add
	return []*controller.Loop{
		controller.NewLoop("apps", 16, &app.Reconciler{Store: p.records}),
		hosts,
		controller.NewLoop("claims", 1, &claim.Reconciler{Store: p.records}),
		controller.NewLoop("clusters", 16, &cluster.Reconciler{Store: p.records}),
		controller.NewLoop("pools", 1, &pool.Reconciler{Store: p.records}),
		controller.NewLoop("power", 1, power.New(p.records)),
		controller.NewLoop("expiry", 8, &expiry.Reconciler{Store: p.records, Files: p.files}),
	}
}
