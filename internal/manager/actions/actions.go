// Package actions serves what administrators and tenants ask of a manager beyond reading and writing resources.
package actions

import (
	"cmp"
	"net/http"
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

// Register adds the routes. Only administrators reach admins; tenants also reach users.
func (a *Actions) Register(admins, users route.Mux) {
	at := func(method, path string) string { return method + " " + api.ActionPrefix + path }
	admins.Handle(at("POST", "/tokens"), route.JSON(a.createToken))
	admins.Handle(at("GET", "/tokens"), route.JSON(a.listTokens))
	admins.Handle(at("DELETE", "/tokens/{id}"), route.JSON(a.revokeToken))
	admins.Handle(at("POST", "/tokens/confirm"), route.JSON(a.confirmTokens))
	admins.Handle(at("GET", "/check"), route.JSON(a.check))
	admins.Handle(at("POST", "/hosts/{name}/forget"), route.JSON(a.forget))
	admins.HandleFunc(at("HEAD", "/files/{digest}"), a.hasFile)
	admins.HandleFunc(at("PUT", "/files/{digest}"), a.putFile)
	a.registerLifecycle(users, at)
	users.Handle(at("GET", "/hosts/{name}/checks"), route.JSON(a.hostChecks))
	users.Handle(at("GET", "/hosts/{name}/logs/{program}"), route.JSON(a.hostLogs))
}

func lifetime(ttl metav1.Duration) (time.Duration, error) {
	if ttl.Duration < 0 || ttl.Duration > maxTTL {
		return 0, route.Errorf(http.StatusBadRequest, "a ttl of %s is out of range; choose one from 1s to %s", ttl.Duration, maxTTL)
	}
	return cmp.Or(ttl.Duration, defaultTTL), nil
}

func (a *Actions) check(r *http.Request, _ route.None) (api.CheckResult, error) {
	view, err := a.Store.Sync(r.Context())
	if err != nil {
		return api.CheckResult{}, err
	}
	return audit.Check(view), nil
}
