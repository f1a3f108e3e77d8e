package manager

import (
	"github.com/muster/muster/internal/manager/jumphost"
	"github.com/muster/muster/internal/manager/route"
)

func (p *parts) jumpRoutes(mux route.Mux) {
	(&jumphost.Routes{Store: p.records, Site: p.site, Log: p.Log}).Register(mux)
}
