package manager

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/membership"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/tenancy"
)

func (p *parts) offboarder() *tenancy.Offboarder {
	return &tenancy.Offboarder{Store: p.records, Groups: p.site.GroupsByNamespace(api.RoleTenant, api.RoleViewer)}
}

func (p *parts) tenancyRoutes(admins, _, _ route.Mux) { p.offboarder().Register(admins) }

func (p *parts) tenancyLoops(term membership.Term) []*controller.Loop {
	migrator := &tenancy.Migrator{Store: p.records, Manager: p.Name, Groups: p.site.GroupsByNamespace(api.RoleTenant), Log: p.Log}
	loops := []*controller.Loop{controller.NewLoop("tenant-migration", 1, migrator)}
	if term.Leader {
		loops = append(loops, controller.NewLoop("offboarding", 2, p.offboarder()).For(term.Site()))
	}
	return loops
}
