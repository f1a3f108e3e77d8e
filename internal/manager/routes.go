package manager

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/actions"
	"github.com/muster/muster/internal/manager/apiserver"
	"github.com/muster/muster/internal/manager/controller/power"
)

func (p *parts) routes() (http.Handler, error) {
	resources, err := apiserver.New(apiserver.Config{
		Store: p.records, Authenticator: p.site.Authenticator(), Authorizer: p.site.Authorizer(), Address: p.Advertise, HasFile: p.files.Has,
	})
	if err != nil {
		return nil, err
	}
	admin := http.NewServeMux()
	(&actions.Actions{Store: p.records, Site: p.site, Fleet: p.fleet, Files: p.files}).Register(admin)
	admin.Handle("POST "+api.ActionPrefix+"/hosts/{name}/power", power.Handler(p.records))

	mux := http.NewServeMux()
	mux.Handle("/", resources)
	mux.Handle(api.ActionPrefix+"/", p.site.AdminsOnly(admin))
	p.fleet.Register(mux)
	p.jumpRoutes(mux)
	p.xdsRoutes(mux)
	p.storeRoutes(admin, mux)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", p.ready)
	return mux, nil
}

// ready answers anyone, so it gives no detail.
func (p *parts) ready(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 3*time.Second)
	defer cancel()
	if _, err := p.records.Sync(ctx); err != nil {
		http.Error(w, "the store does not answer; see the manager's log", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
