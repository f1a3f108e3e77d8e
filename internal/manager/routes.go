package manager

import (
	"cmp"
	"context"
	"net/http"
	"net/http/pprof"
	"path/filepath"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/actions"
	"github.com/muster/muster/internal/manager/apiserver"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/auth/auditlog"
	"github.com/muster/muster/internal/manager/controller/agents"
	"github.com/muster/muster/internal/manager/controller/claim"
	"github.com/muster/muster/internal/manager/controller/host"
	"github.com/muster/muster/internal/manager/controller/power"
	"github.com/muster/muster/internal/manager/quorum"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/trust"
)

// routes returns all that the manager serves. What it opens for that is closed when ctx ends.
// Each route needs a row in access_test.go.
func (p *parts) routes(ctx context.Context) (http.Handler, error) {
	resources, err := apiserver.New(apiserver.Config{
		Store: p.records, Authenticator: p.site.Authenticator(), Authorizer: p.site.Authorizer(), Address: p.Advertise, HasFile: p.depot.Secure,
	})
	if err != nil {
		return nil, err
	}
	if err := p.site.AcceptOIDC(ctx, p.Access.OIDC, p.Log); err != nil {
		return nil, err
	}
	auditing := p.Access.Audit
	auditing.Dir = cmp.Or(auditing.Dir, filepath.Join(p.Dir.path, "audit"))
	audit, err := auditlog.Open(auditing, p.Log)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, audit.Close)
	measured := p.metrics(audit)

	table := &route.Table{}
	open, users, admins := table.Open(), table.Behind(p.site.UsersOnly), table.Behind(p.site.AdminsOnly)
	table.Behind(p.site.ReadersOnly).Handle("/", resources)
	(&actions.Actions{Store: p.records, Site: p.site, Fleet: p.fleet, Files: p.files}).Register(admins, users)
	users.Handle("POST "+api.ActionPrefix+"/hosts/{name}/power", power.Handler(p.records))
	admins.Handle("POST "+api.ActionPrefix+"/hosts/{name}/clear", host.ClearHandler(p.records))
	users.Handle("POST "+api.ActionPrefix+"/plan", claim.PlanHandler(p.records))
	admins.Handle("GET "+api.ActionPrefix+"/routes", route.JSON(func(*http.Request, route.None) ([]string, error) { return table.Patterns(), nil }))
	quorum.Routes{Store: p.records}.Register(users)
	trust.Routes{Store: p.records}.Register(admins, users)
	agents.Routes{Store: p.records, Version: p.Version, Spread: p.depot.Spread}.Register(admins)
	admins.Handle("GET /metrics", measured)
	admins.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	admins.Handle("GET /debug/pprof/heap", pprof.Handler("heap"))
	admins.Handle("GET /debug/pprof/goroutine", pprof.Handler("goroutine"))
	p.probeRoutes(open)
	p.fleet.Register(open)
	p.jumpRoutes(open)
	p.xdsRoutes(open)
	p.storeRoutes(admins, open)
	p.backupRoutes(admins, open)
	p.tenancyRoutes(admins, users, open)
	p.siteKeyRoutes(admins, users, open)
	p.siteCARoutes(admins, users, open)
	return &gate{routes: table, site: p.site, limits: auth.NewLimits(), audit: audit, metrics: measured}, p.serveMetrics(ctx, measured)
}
