package manager

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/membership"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/tenancy"
)

func (p *parts) tenancyRoutes(_, _, _ route.Mux) {}

func (p *parts) tenancyLoops(membership.Term) []*controller.Loop {
	migrator := &tenancy.Migrator{Store: p.records, Manager: p.Name, Groups: p.site.GroupsByNamespace(api.RoleTenant), Log: p.Log}
	return []*controller.Loop{controller.NewLoop("tenant-migration", 1, migrator)}
}
