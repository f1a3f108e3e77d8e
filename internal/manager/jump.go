package manager

import (
	"net/http"

	"github.com/muster/muster/internal/manager/jumphost"
)

func (p *parts) jumpRoutes(mux *http.ServeMux) {
	(&jumphost.Routes{Store: p.records, Site: p.site, Log: p.Log}).Register(mux)
}
