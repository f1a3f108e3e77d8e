package manager

import (
	"net/http"

	"github.com/muster/muster/internal/manager/roster"
	"github.com/muster/muster/internal/protocol"
)

// xdsRoutes are how proxies discover their backends.
func (p *parts) xdsRoutes(mux *http.ServeMux) {
	mux.Handle("GET "+protocol.ManagersPath, roster.Handler(p.records))
}
