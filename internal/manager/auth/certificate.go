package auth

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
)

// generationPrefix starts the group by which all administrators' certificates, or all Envoys', are ended at once.
const generationPrefix = "muster:generation:"

var (
	errNotOurs      = errors.New("the client certificate has expired, or is not from this site's present CA")
	errAdminRevoked = errors.New("this administrator's certificate was ended by `muster rotate admin`, or by a restore of the site; " +
		"copy admin.kubeconfig from a manager's data directory again")
	errEnvoyRevoked = errors.New("this Envoy's certificate was ended by `muster rotate envoy`, or by a restore of the site; " +
		"give it a new configuration from `muster gateway envoy-bootstrap`")
)

func leafOf(r *http.Request) *x509.Certificate {
	if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		return nil
	}
	return r.TLS.PeerCertificates[0]
}

// bearerOfCertificate returns nil for a request without a valid certificate, and with it an error if there was an invalid one.
func (s *Site) bearerOfCertificate(r *http.Request) (*Caller, error) {
	leaf := leafOf(r)
	if leaf == nil {
		return nil, nil
	}
	return s.bearerAt(s.records.Snapshot(), leaf)
}

func (s *Site) bearerAt(view store.View, leaf *x509.Certificate) (*Caller, error) {
	if _, err := leaf.Verify(x509.VerifyOptions{Roots: s.roots(view), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}); err != nil {
		return nil, errNotOurs
	}
	caller := &Caller{Name: leaf.Subject.CommonName, groups: leaf.Subject.Organization}
	group, ended := xdsGroup, errEnvoyRevoked
	switch {
	case slices.Contains(caller.groups, adminsGroup):
		caller.Role, group, ended = api.RoleAdmin, adminsGroup, errAdminRevoked
	case slices.Contains(caller.groups, agentsGroup):
		caller.Role = api.RoleAgent
		return caller, nil
	case !slices.Contains(caller.groups, xdsGroup):
		return caller, nil
	}
	caller.expires = leaf.NotAfter
	caller.withdrawn = func(view store.View) bool {
		return !s.admits(view, leaf.AuthorityKeyId) || !isOfGeneration(view, leaf, group)
	}
	if caller.Revoked(view) {
		return nil, ended
	}
	return caller, nil
}

// confirmCertificate asks the store before a certificate is turned away: another manager may have issued it a moment ago,
// in a generation or under a CA that this one has yet to hear of.
func (s *Site) confirmCertificate(r *http.Request, caller *Caller) *Caller {
	leaf := leafOf(r)
	if caller.refusal == nil || leaf == nil || time.Now().After(leaf.NotAfter) {
		return caller
	}
	ctx, cancel := context.WithTimeout(r.Context(), confirmTimeout)
	defer cancel()
	if view, err := s.records.Sync(ctx); err == nil {
		if confirmed, _ := s.bearerAt(view, leaf); confirmed != nil {
			return confirmed
		}
	}
	return caller
}

// lastEnded says how often the certificates of a group have been revoked, and which restore of the site came last, if any.
// A restore ends them too, since the backup cannot know which were revoked after it. One without a UID was made by a Muster
// that could revoke none, and ended none.
func lastEnded(view store.View, group string) (revocations int, restore *record.Restore) {
	site := record.Sites.Get(view, record.SiteName)
	if restore = record.Restores.Get(view, record.SiteName); restore != nil && restore.UID == "" {
		restore = nil
	}
	if group == adminsGroup {
		return site.AdminRevocations, restore
	}
	return site.EnvoyRevocations, restore
}

// generation returns the further group that a certificate of this group must be in.
func generation(view store.View, group string) string {
	revocations, restore := lastEnded(view, group)
	if restore == nil {
		return fmt.Sprintf("%s%d", generationPrefix, revocations)
	}
	return fmt.Sprintf("%s%d.%d.%.8s", generationPrefix, revocations, restore.CreationTimestamp.Unix(), restore.UID)
}

func isOfGeneration(view store.View, leaf *x509.Certificate, group string) bool {
	groups := leaf.Subject.Organization
	if slices.ContainsFunc(groups, func(group string) bool { return strings.HasPrefix(group, generationPrefix) }) {
		return slices.Contains(groups, generation(view, group))
	}
	// It is from a manager that knew no generations, and so from before the first revocation.
	revocations, restore := lastEnded(view, group)
	return revocations == 0 && (restore == nil || !leaf.NotBefore.Add(pki.Backdate).Before(restore.CreationTimestamp.Time))
}
