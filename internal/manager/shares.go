package manager

import (
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/controller/tenant"
	"github.com/muster/muster/internal/manager/membership"
)

func (p *parts) shareLoops(term membership.Term) []*controller.Loop {
	if !term.Leader {
		return nil
	}
	return []*controller.Loop{controller.NewLoop("tenants", 2, &tenant.Reconciler{Store: p.records}).For(term.Site())}
}
