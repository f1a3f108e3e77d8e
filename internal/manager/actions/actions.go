// Package actions serves what administrators and tenants ask of a manager beyond reading and writing resources.
package actions

import (
	"cmp"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/check"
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

func lifetime(ttl metav1.Duration) (time.Duration, error) {
	if ttl.Duration < 0 || ttl.Duration > maxTTL {
		return 0, route.Errorf(http.StatusBadRequest, "a ttl of %s is out of range; choose one from 1s to %s", ttl.Duration, maxTTL)
	}
	return cmp.Or(ttl.Duration, defaultTTL), nil
}

func (a *Actions) Check(r *http.Request, _ route.None) (api.CheckResult, error) {
	view, err := a.Store.Sync(r.Context())
	if err != nil {
		return api.CheckResult{}, err
	}
	return check.Store(view), nil
}
