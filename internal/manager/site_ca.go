package manager

import (
	"path/filepath"

	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/fleet"
	"github.com/muster/muster/internal/manager/membership"
	"github.com/muster/muster/internal/manager/roster"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/siteca"
	"github.com/muster/muster/internal/protocol"
)

// siteCARoutes include the front doors' roster, since a rotation must know who listens to it.
func (p *parts) siteCARoutes(admins, _, open route.Mux) {
	doors := roster.Handler(p.records)
	open.Handle("GET "+protocol.ManagersPath, doors)
	open.Handle("POST "+protocol.RenewPath, route.JSON(p.fleet.Renew))
	siteca.Routes{Rotator: p.rotator(), OldDoors: doors.OldDoors}.Register(admins, open)
}

func (p *parts) siteCALoops(term membership.Term) []*controller.Loop {
	loops := []*controller.Loop{controller.NewLoop("renewals", 1, fleet.Renewals{Fleet: p.fleet})}
	if !term.Leader {
		return loops
	}
	return append(loops, controller.NewLoop("site-ca", 1, p.rotator()).For(term.Site()))
}

func (p *parts) rotator() *siteca.Rotator {
	return &siteca.Rotator{
		Store: p.records, Site: p.site, Peers: p.fleet.Peers, Backups: backup.Dir(filepath.Join(p.Dir.path, backup.DirName)),
	}
}
