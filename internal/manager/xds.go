package manager

import (
	"github.com/muster/muster/internal/manager/roster"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/protocol"
)

// xdsRoutes are how proxies discover their backends.
func (p *parts) xdsRoutes(mux route.Mux) {
	mux.Handle("GET "+protocol.ManagersPath, roster.Handler(p.records))
}
