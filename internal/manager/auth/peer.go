package auth

import (
	"crypto/tls"
	"net/http"
	"time"

	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// managersGroup may use the routes behind PeersOnly, and nothing else.
const managersGroup = "muster:managers"

// PeerTLS is how one manager calls another. Connections are few and long, so each gets a certificate of its own.
func (s *Site) PeerTLS() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, ServerName: protocol.ServerName,
		// The usual verification needs roots that never change.
		InsecureSkipVerify: true,
		VerifyConnection: func(connection tls.ConnectionState) error {
			return pki.VerifyServer(connection.PeerCertificates, s.roots(s.records.Snapshot()), protocol.ServerName)
		},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return peerCertificate(s.authorities().current)
		},
	}
}

func peerCertificate(signer *pki.Authority) (*tls.Certificate, error) {
	pair, err := signer.Issue(pki.Profile{Name: "muster-manager", Groups: []string{managersGroup}, Client: true, Lifetime: pki.Year}, time.Now())
	if err != nil {
		return nil, err
	}
	issued, err := tls.X509KeyPair([]byte(pair.Certificate), []byte(pair.Key))
	return &issued, err
}

// PeersOnly guards a handler that is for the site's managers.
func (s *Site) PeersOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := s.require(r, managersGroup); err != nil {
			// A manager whose connection has outlived the CA of its certificate is to make another.
			w.Header().Set("Connection", "close")
			route.Fail(w, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}
