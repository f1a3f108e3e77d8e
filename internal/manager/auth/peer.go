package auth

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"slices"
	"time"

	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// managersGroup may use the routes behind PeersOnly, and nothing else.
const managersGroup = "muster:managers"

// PeerTLS is how one manager calls another. Connections are few and long, so each gets a certificate of its own.
func (s *Site) PeerTLS() *tls.Config {
	profile := pki.Profile{Name: "muster-manager", Groups: []string{managersGroup}, Client: true, Lifetime: pki.Year}
	return &tls.Config{
		MinVersion: tls.VersionTLS13, RootCAs: s.authority.Pool(), ServerName: protocol.ServerName,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := s.authority.Issue(profile, time.Now())
			if err != nil {
				return nil, err
			}
			issued, err := tls.X509KeyPair([]byte(pair.Certificate), []byte(pair.Key))
			return &issued, err
		},
	}
}

// PeersOnly guards a handler that is for the site's managers.
func (s *Site) PeersOnly(next http.Handler) http.Handler {
	options := x509.VerifyOptions{Roots: s.authority.Pool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var chains [][]*x509.Certificate
		if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
			chains, _ = r.TLS.PeerCertificates[0].Verify(options)
		}
		switch {
		case len(chains) == 0:
			route.Fail(w, route.Errorf(http.StatusUnauthorized, "Unauthorized"))
		case !slices.Contains(chains[0][0].Subject.Organization, managersGroup):
			route.Fail(w, route.Errorf(http.StatusForbidden, "this route is only for %s", managersGroup))
		default:
			next.ServeHTTP(w, r)
		}
	})
}
