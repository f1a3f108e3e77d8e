package manager

import (
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/membership"
	"github.com/muster/muster/internal/manager/route"
)

func (p *parts) siteCARoutes(_, _, _ route.Mux) {}

func (p *parts) siteCALoops(membership.Term) []*controller.Loop { return nil }
