package manager

import "github.com/muster/muster/internal/manager/route"

func (p *parts) jumpRoutes(route.Mux) {}
