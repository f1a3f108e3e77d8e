package siteca

import (
	"context"
	"crypto"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/text"
)

const commitTimeout = 30 * time.Second

// Routes serves `muster rotate site-ca`, `rotate admin`, `rotate envoy` and `host revoke`.
type Routes struct {
	*Rotator
	// OldDoors returns the addresses of the front doors that cannot follow a rotation. Each door listens to every manager.
	OldDoors func() []string
}

func (s Routes) Status(r *http.Request, _ route.None) (api.SiteCA, error) {
	view, err := s.Store.Sync(r.Context())
	if err != nil {
		return api.SiteCA{}, err
	}
	authority := s.Site.Authority(view)
	status := api.SiteCA{Certificate: pki.CertificatePEM(authority), Fingerprint: pki.Fingerprint(authority), Expires: metav1.NewTime(authority.NotAfter)}
	status.Step, status.WaitingFor = s.standing(r.Context(), view)
	return status, nil
}

func (s Routes) ListOldEnvoys(r *http.Request, _ route.None) ([]string, error) {
	view, err := s.Store.Sync(r.Context())
	if err != nil {
		return nil, err
	}
	return s.Site.OldEnvoys(view), nil
}

// update runs a change for a caller who is still entitled at that very transaction. The change may end the caller's own
// credentials, and with them the request's context, so the outcome is awaited without it.
func (s Routes) update(r *http.Request, change func(*store.Tx) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), commitTimeout)
	defer cancel()
	return s.Store.Update(ctx, func(tx *store.Tx) error {
		if auth.CallerOf(ctx).Revoked(tx) {
			return route.Errorf(http.StatusUnauthorized, "Unauthorized: the request's credentials have just been revoked")
		}
		if err := record.AwaitsFormat(tx, 2); err != nil {
			return route.Errorf(http.StatusConflict, "%v", err)
		}
		return change(tx)
	})
}

// reissuing is update for a change that ends the caller's certificate. It is the only way to trade one administrator's
// certificate for another, so of all who hold a copy, only the one who made the change keeps a way in.
func (s Routes) reissuing(r *http.Request, publicKey string, change func(*store.Tx) (changed bool, err error)) (answer api.SiteRotation, err error) {
	var key crypto.PublicKey
	if publicKey != "" && auth.CallerOf(r.Context()).HasAdminCertificate() {
		if key, err = pki.ParsePublicKey(publicKey); err != nil {
			return answer, route.Errorf(http.StatusBadRequest, "publicKey: %v", err)
		}
		if pki.KeyFingerprint(key) == pki.Fingerprint(r.TLS.PeerCertificates[0]) {
			return answer, route.Errorf(http.StatusBadRequest, "publicKey is the key that is being replaced; make a new one")
		}
	}
	var issued api.SiteRotation
	err = s.update(r, func(tx *store.Tx) error {
		changed, err := change(tx)
		issued = api.SiteRotation{Authority: record.Sites.Get(tx, record.SiteName).Authority.Certificate}
		if err == nil && changed && key != nil {
			issued.Certificate, err = s.Site.AdminCertificate(tx, key)
		}
		return err
	})
	if err != nil {
		return answer, err
	}
	return issued, nil
}

func (s Routes) Rotate(r *http.Request, request api.SiteRotationRequest) (api.SiteRotation, error) {
	doors := s.OldDoors()
	return s.reissuing(r, request.PublicKey, func(tx *store.Tx) (bool, error) {
		switch {
		case record.SiteRotationOf(tx) != nil:
			return false, nil
		case record.Frozen(tx):
			return false, route.Errorf(http.StatusConflict, "the site was restored and is frozen, so no backup would have the new CA; first run `muster restore resume`")
		case len(doors) > 0 && !request.Force:
			return false, route.Errorf(http.StatusConflict, "the front doors at %s are too old to follow a new CA, and would lose every manager. "+
				"Restart them with this version of muster, or run `muster rotate site-ca --force`", text.List(doors))
		}
		return true, begin(tx, time.Now())
	})
}

func (s Routes) Finish(r *http.Request, request api.SiteRotationRequest) (route.None, error) {
	return route.None{}, s.update(r, func(tx *store.Tx) error {
		switch rotation := record.SiteRotationOf(tx); {
		case rotation == nil:
			return nil
		case s.Site.UsesPreviousAuthority(tx, r):
			return route.Errorf(http.StatusConflict, "this kubeconfig's certificate is from the old CA, and finishing would end it; "+
				"first copy admin.kubeconfig from a manager's data directory again")
		case request.Force:
			return setRotation(tx, nil)
		default:
			return setRotation(tx, &record.SiteRotation{Revision: rotation.Revision, BackedUp: rotation.BackedUp, Finish: true})
		}
	})
}

func (s Routes) RevokeAdmins(r *http.Request, request api.SiteRotationRequest) (api.SiteRotation, error) {
	return s.reissuing(r, request.PublicKey, func(tx *store.Tx) (bool, error) {
		site := *record.Sites.Get(tx, record.SiteName)
		site.AdminRevocations++
		return true, record.Sites.Put(tx, &site)
	})
}

func (s Routes) RevokeEnvoys(r *http.Request, _ route.None) (route.None, error) {
	return route.None{}, s.update(r, func(tx *store.Tx) error {
		site := *record.Sites.Get(tx, record.SiteName)
		site.EnvoyRevocations++
		return record.Sites.Put(tx, &site)
	})
}

// RevokeHost moves the serial on, so that a certificate which was fetched for a further key and never used ends too.
func (s Routes) RevokeHost(r *http.Request, _ route.None) (route.None, error) {
	name := r.PathValue("name")
	return route.None{}, s.update(r, func(tx *store.Tx) error {
		host, identity := record.Hosts.Get(tx, name), record.Identities.Get(tx, name)
		if host == nil || identity == nil {
			return route.Errorf(http.StatusNotFound, "no host %.80q is enrolled; `muster get hosts` lists them", name)
		}
		revoked := *identity
		revoked.Revoked, revoked.Serial = true, record.NewEnrolment(tx, name)
		if err := record.Identities.Put(tx, &revoked); err != nil {
			return err
		}
		return record.AddEvent(tx, "Host", host, record.Event{
			Warning: true, Reason: "Revoked", Message: "an administrator revoked the agent's key, and can enrol it again: run `muster host enroll ADDRESS` for the machine",
		})
	})
}
