// Package actions serves what administrators ask of a manager beyond reading and writing resources.
package actions

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/blob"
	"github.com/muster/muster/internal/manager/audit"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/fleet"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
)

const (
	defaultTTL = 24 * time.Hour
	maxTTL     = pki.Year
)

// Actions holds what the routes work with.
type Actions struct {
	Store *store.Store
	Site  *auth.Site
	Fleet *fleet.Fleet
	Files blob.Dir
}

// Register adds the routes to a mux that only administrators reach.
func (a *Actions) Register(mux *http.ServeMux) {
	handle := func(method, path string, handler http.Handler) { mux.Handle(method+" "+api.ActionPrefix+path, handler) }
	handle("POST", "/tokens", route.JSON(a.createToken))
	handle("GET", "/check", route.JSON(a.check))
	handle("POST", "/namespaces/{namespace}/clusters/{name}/credential", route.JSON(a.credential))
	handle("GET", "/hosts/{name}/checks", route.JSON(a.hostChecks))
	handle("GET", "/hosts/{name}/logs/{program}", route.JSON(a.hostLogs))
	handle("POST", "/hosts/{name}/forget", route.JSON(a.forget))
	handle("HEAD", "/files/{digest}", http.HandlerFunc(a.hasFile))
	handle("PUT", "/files/{digest}", http.HandlerFunc(a.putFile))
}

func lifetime(ttl metav1.Duration) (time.Duration, error) {
	if ttl.Duration < 0 || ttl.Duration > maxTTL {
		return 0, route.Errorf(http.StatusBadRequest, "a ttl of %s is out of range; choose one from 1s to %s", ttl.Duration, maxTTL)
	}
	return cmp.Or(ttl.Duration, defaultTTL), nil
}

func (a *Actions) createToken(r *http.Request, request api.TokenRequest) (api.Token, error) {
	ttl, err := lifetime(request.TTL)
	if err != nil {
		return api.Token{}, err
	}
	host := strings.ToLower(request.Host)
	if faults := (&api.Host{ObjectMeta: metav1.ObjectMeta{Name: host}}).Validate(); host != "" && len(faults) > 0 {
		return api.Token{}, route.Errorf(http.StatusBadRequest, "%.80q cannot be a host's name: %s", host, faults[0].Detail)
	}
	return a.Site.CreateToken(r.Context(), host, ttl)
}

func (a *Actions) check(r *http.Request, _ route.None) (api.CheckResult, error) {
	view, err := a.Store.Sync(r.Context())
	if err != nil {
		return api.CheckResult{}, err
	}
	return audit.Check(view), nil
}
