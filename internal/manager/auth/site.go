// Package auth says who is calling a manager and what they may do.
package auth

import (
	"context"
	"crypto"
	"crypto/tls"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// The roles, as groups in a client certificate.
const (
	adminsGroup = "muster:admins"
	agentsGroup = "muster:agents"
)

// Site is the authority that managers, agents and administrators trust each other by.
type Site struct {
	records   *store.Store
	authority *pki.Authority
	verifier  verifier
	// login is nil without an OIDC issuer.
	login *login
}

// Open loads the site's authority, and makes it on the first start.
func Open(ctx context.Context, records *store.Store) (*Site, error) {
	fresh := pki.NewAuthority("muster", time.Now())
	err := records.Update(ctx, func(tx *store.Tx) error {
		if record.Sites.Get(tx, record.SiteName) != nil {
			return nil
		}
		return record.Sites.Put(tx, &record.Site{ObjectMeta: metav1.ObjectMeta{Name: record.SiteName}, Authority: fresh})
	})
	if err != nil {
		return nil, err
	}
	authority, err := record.Sites.Get(records.Snapshot(), record.SiteName).Authority.Authority()
	if err != nil {
		return nil, err
	}
	return &Site{records: records, authority: authority, verifier: newVerifier(authority)}, nil
}

// AdminKubeconfig returns a kubeconfig with every right, good for a year.
func (s *Site) AdminKubeconfig(server string) ([]byte, error) {
	admin, err := s.authority.Issue(pki.Profile{Name: "admin", Groups: []string{adminsGroup}, Client: true, Lifetime: pki.Year}, time.Now())
	if err != nil {
		return nil, err
	}
	return pki.Kubeconfig("muster", server, pki.CertificatePEM(s.authority.Certificate), admin)
}

// AgentCertificate signs a host's key. It lasts as long as the authority, since a host that was off for a year
// must still be able to return; what revokes it is deleting the host's Identity.
func (s *Site) AgentCertificate(host string, key crypto.PublicKey) (string, error) {
	return s.authority.Sign(key, pki.Profile{Name: host, Groups: []string{agentsGroup}, Client: true, Lifetime: 10 * pki.Year}, time.Now())
}

// TLSConfig serves under these names with a certificate that renews itself and whose key never leaves memory.
func (s *Site) TLSConfig(names []string) *tls.Config {
	profile := pki.Profile{Name: "muster-manager", Serves: append([]string{protocol.ServerName}, names...), Lifetime: pki.Year}
	var mu sync.Mutex
	var current *tls.Certificate
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		// Certificates are verified for each request instead, so that a stranger gets a 401 and not a broken handshake.
		ClientAuth: tls.RequestClientCert,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			mu.Lock()
			defer mu.Unlock()
			if current != nil && !pki.DueForRenewal(current.Leaf, time.Now()) {
				return current, nil
			}
			pair, err := s.authority.Issue(profile, time.Now())
			if err != nil {
				return nil, err
			}
			// The chain includes the authority, which a joining agent knows only by the fingerprint in its token.
			issued, err := tls.X509KeyPair([]byte(pair.Certificate+pki.CertificatePEM(s.authority.Certificate)), []byte(pair.Key))
			if err != nil {
				return nil, err
			}
			current = &issued
			return current, nil
		},
	}
}
