package auth

import (
	"context"
	"crypto"
	"crypto/x509"
	"net/http"
	"slices"
	"time"

	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
)

// AdminKubeconfig returns a kubeconfig with every right, good for a year.
func (s *Site) AdminKubeconfig(server string) ([]byte, error) {
	view, key := s.records.Snapshot(), pki.NewKey()
	certificate, err := s.AdminCertificate(view, key.Public())
	if err != nil {
		return nil, err
	}
	return pki.Kubeconfig("muster", server, s.authoritiesAt(view).text, pki.Pair{Certificate: certificate, Key: key.PEM()})
}

// AdminCertificate signs a key under the CA and in the generation that a view has. One that is for a caller must
// come from the transaction that checked the caller, or a request that was already under way would outlive a revocation.
func (s *Site) AdminCertificate(view store.View, key crypto.PublicKey) (string, error) {
	profile := pki.Profile{Name: "admin", Groups: []string{adminsGroup, generation(view, adminsGroup)}, Client: true, Lifetime: pki.Year}
	return s.authoritiesAt(view).current.Sign(key, profile, time.Now())
}

// AwaitStale returns when AdminCertificate would give another CA or generation than this certificate has, or ctx ends.
func (s *Site) AwaitStale(ctx context.Context, admin *x509.Certificate) {
	for view := s.records.Snapshot(); s.isCurrent(view, admin.AuthorityKeyId) && isOfGeneration(view, admin, adminsGroup); view = s.records.Snapshot() {
		select {
		case <-view.Superseded():
		case <-ctx.Done():
			return
		}
	}
}

// HasAdminCertificate reports whether the caller came with a certificate like that of admin.kubeconfig, and not with a token.
func (c *Caller) HasAdminCertificate() bool { return slices.Contains(c.groups, adminsGroup) }

// UsesPreviousAuthority reports whether the end of a rotation would shut a request's caller out.
func (s *Site) UsesPreviousAuthority(view store.View, r *http.Request) bool {
	return len(s.callerOf(r).groups) > 0 && !s.isCurrent(view, leafOf(r).AuthorityKeyId)
}
