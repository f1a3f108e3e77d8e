package manager

import (
	"github.com/muster/muster/internal/manager/roster"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/xds"
	"github.com/muster/muster/internal/protocol"
)

// xdsRoutes are how the front door and Envoys discover their backends.
func (p *parts) xdsRoutes(mux route.Mux) {
	mux.Handle("GET "+protocol.ManagersPath, roster.Handler(p.records))
	mux.Handle("POST "+xds.StreamPath, p.site.XDSOnly(xds.Handler(p.records, p.Log)))
	mux.Handle("POST "+xds.CredentialPath, p.site.AdminsOnly(xds.CredentialHandler(p.site)))
}
