package manager

import (
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/xds"
)

// xdsRoutes are how Envoys discover their backends.
func (p *parts) xdsRoutes(mux route.Mux) {
	mux.Handle("POST "+xds.StreamPath, p.site.XDSOnly(xds.Handler(p.records, p.Log)))
	mux.Handle("POST "+xds.CredentialPath, p.site.AdminsOnly(xds.CredentialHandler(p.site)))
}
