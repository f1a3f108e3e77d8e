package auth

import (
	"crypto"
	"net/http"
	"time"

	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/pki"
)

// xdsGroup may read Envoy's configuration, and has no other right.
const xdsGroup = "muster:xds"

// XDSCertificate signs an Envoy's key, and returns the certificate and the site's authority.
func (s *Site) XDSCertificate(key crypto.PublicKey, ttl time.Duration) (certificate, authority string, err error) {
	certificate, err = s.authority.Sign(key, pki.Profile{Name: "muster:envoy", Groups: []string{xdsGroup}, Client: true, Lifetime: ttl}, time.Now())
	return certificate, pki.CertificatePEM(s.authority.Certificate), err
}

// XDSOnly guards a handler.
func (s *Site) XDSOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := s.require(r, xdsGroup); err != nil {
			route.Fail(w, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}
