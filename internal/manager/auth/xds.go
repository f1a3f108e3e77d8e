package auth

import (
	"crypto"
	"net"
	"net/http"
	"time"

	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
)

// xdsGroup may read Envoy's configuration, and has no other right.
const xdsGroup = "muster:xds"

// XDSCertificate signs an Envoy's key for the caller, and returns the certificate and the site's CA.
func (s *Site) XDSCertificate(r *http.Request, key crypto.PublicKey, ttl time.Duration) (certificate, authority string, err error) {
	view, err := s.records.Sync(r.Context())
	if err != nil {
		return "", "", err
	}
	if s.callerOf(r).Revoked(view) {
		return "", "", route.Errorf(http.StatusUnauthorized, "Unauthorized: the request's credentials have just been revoked")
	}
	signer := s.authoritiesAt(view)
	profile := pki.Profile{Name: "muster:envoy", Groups: []string{xdsGroup, generation(view, xdsGroup)}, Client: true, Lifetime: ttl}
	certificate, err = signer.current.Sign(key, profile, time.Now())
	return certificate, signer.text, err
}

// XDSOnly guards a handler.
func (s *Site) XDSOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := s.require(r, xdsGroup); err != nil {
			route.Fail(w, err)
			return
		}
		s.envoys.Store(r, nil)
		defer s.envoys.Delete(r)
		next.ServeHTTP(w, r)
	})
}

// OldEnvoys returns the addresses of the Envoys that are connected to this manager with a certificate of the previous CA.
func (s *Site) OldEnvoys(view store.View) (addresses []string) {
	for stream := range s.envoys.Range {
		if r := stream.(*http.Request); s.UsesPreviousAuthority(view, r) {
			address, _, _ := net.SplitHostPort(r.RemoteAddr)
			addresses = append(addresses, address)
		}
	}
	return addresses
}
