// Package auth says who is calling a manager and what they may do.
package auth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"sync"
	"sync/atomic"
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

// Site is the CA that managers, agents and administrators trust each other by.
type Site struct {
	records *store.Store
	parsed  atomic.Pointer[authorities]
	// envoys has the *http.Request of each open xDS stream as a key.
	envoys sync.Map
	// login is nil without an OIDC issuer.
	login *login
}

// Open loads the site's CA, and makes it on the first start.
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
	parsed, err := parseAuthorities(record.Sites.Get(records.Snapshot(), record.SiteName))
	if err != nil {
		return nil, err
	}
	s := &Site{records: records}
	s.parsed.Store(parsed)
	return s, nil
}

// TLSConfig serves under these names with a certificate that renews itself and whose key never leaves memory.
func (s *Site) TLSConfig(names []string) *tls.Config { return serving(names, s.authorities) }

func serving(names []string, latest func() *authorities) *tls.Config {
	profile := pki.Profile{Name: "muster-manager", Serves: append([]string{protocol.ServerName}, names...), Lifetime: pki.Year}
	var mu sync.Mutex
	var current *tls.Certificate
	var issuer string
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		// Certificates are verified for each request instead, so that a stranger gets a 401 and not a broken handshake.
		ClientAuth: tls.RequestClientCert,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			mu.Lock()
			defer mu.Unlock()
			signer := latest()
			if issuer == signer.text && isFresh(current.Leaf) {
				return current, nil
			}
			pair, err := signer.current.Issue(profile, time.Now())
			if err != nil {
				return nil, err
			}
			issued, err := tls.X509KeyPair([]byte(pair.Certificate+signer.chain), []byte(pair.Key))
			if err != nil {
				return nil, err
			}
			current, issuer = &issued, signer.text
			return current, nil
		},
	}
}

// isFresh is false for a manager's own certificate that is due, or that it made before its clock was set back.
func isFresh(leaf *x509.Certificate) bool {
	now := time.Now()
	return !pki.DueForRenewal(leaf, now) && !now.Before(leaf.NotBefore)
}
