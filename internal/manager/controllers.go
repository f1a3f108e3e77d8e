package manager

import (
	"context"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/backup/offsite"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/controller/addresses"
	"github.com/muster/muster/internal/manager/controller/agents"
	"github.com/muster/muster/internal/manager/controller/app"
	"github.com/muster/muster/internal/manager/controller/backups"
	"github.com/muster/muster/internal/manager/controller/claim"
	"github.com/muster/muster/internal/manager/controller/cluster"
	"github.com/muster/muster/internal/manager/controller/expiry"
	"github.com/muster/muster/internal/manager/controller/files"
	"github.com/muster/muster/internal/manager/controller/host"
	"github.com/muster/muster/internal/manager/controller/install"
	"github.com/muster/muster/internal/manager/controller/pool"
	"github.com/muster/muster/internal/manager/controller/power"
	"github.com/muster/muster/internal/manager/controller/recovery"
	"github.com/muster/muster/internal/manager/controller/rekey"
	"github.com/muster/muster/internal/manager/controller/site"
	"github.com/muster/muster/internal/manager/controller/template"
	"github.com/muster/muster/internal/manager/controller/tenancy"
	"github.com/muster/muster/internal/manager/fleet"
	"github.com/muster/muster/internal/manager/membership"
	"github.com/muster/muster/internal/manager/store"
)

// control runs the controllers for one term. Each term has new ones, which look at every record afresh.
func (p *parts) control(ctx context.Context, term membership.Term) {
	group := controller.NewGroup(p.records, p.Log, p.controllers(term)...)
	if p.Observe != nil {
		p.Observe(Insides{Records: p.records, Controllers: group, Fleet: p.fleet})
	}
	group.Run(ctx)
}

// Insides are a running manager's, for tests that must know when it has nothing left to do.
type Insides struct {
	Records     *store.Store
	Controllers *controller.Group
	Fleet       *fleet.Fleet
}

func (p *parts) controllers(term membership.Term) []*controller.Loop {
	hosts := controller.NewLoop(&host.Reconciler{Store: p.records, Presence: p.fleet.Presence}, term.Hosts())
	p.fleet.OnChange(hosts.Add)
	loops := []*controller.Loop{hosts}
	add := func(share controller.Share, reconcilers ...controller.Reconciler) {
		for _, reconciler := range reconcilers {
			loops = append(loops, controller.NewLoop(reconciler, share))
		}
	}
	keeper := &backups.Keeper{Manager: p.Name, Store: p.records, Backend: p.Backend, Dir: p.Dir.backups(), Log: p.Log}
	add(term.Clusters(), &cluster.Reconciler{Store: p.records}, &app.Reconciler{Store: p.records}, &addresses.Reconciler{Store: p.records})
	add(controller.Everything{},
		keeper,
		&files.Reconciler{Store: p.records, Files: p.fileStore},
		&rekey.Holder{Manager: p.keys},
		&tenancy.Migrator{Store: p.records, Manager: p.Name, Groups: p.site.GroupsByNamespace(api.RoleTenant), Log: p.Log},
	)
	if !term.Leader {
		return loops
	}
	add(term.Site(),
		&claim.Reconciler{Store: p.records},
		&claim.Autoscaler{Store: p.records},
		&template.Reconciler{Store: p.records},
		&pool.Reconciler{Store: p.records},
		power.New(p.records),
		&install.Reconciler{Store: p.records, BootTimeout: p.Boot.Timeout, Began: time.Now()},
		&agents.Reconciler{Store: p.records},
		&recovery.Reconciler{Store: p.records, Call: p.fleet.Call},
		&site.Assigner{Store: p.records},
		site.Ranges{Store: p.records},
		p.rotator,
		&rekey.Leader{Manager: p.keys},
		p.offboarder,
		&tenancy.Counter{Store: p.records},
		tenancy.LoginMigrator{Store: p.records},
		&expiry.Reconciler{Store: p.records},
		expiry.Kubeconfigs{Store: p.records},
	)
	sender := &offsite.Sender{Store: p.records, Backups: p.Dir.backups(), Files: p.files, Obtain: p.fileStore.Obtain}
	copies := controller.NewLoop(&backups.Copier{Sender: sender, Log: p.Log}, term.Site())
	keeper.Taken = func() { copies.Add(backups.CopyKey) }
	return append(loops, copies)
}
