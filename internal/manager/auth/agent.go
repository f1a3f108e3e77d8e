package auth

import (
	"context"
	"crypto"
	"crypto/x509"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

const (
	agentLifetime = 30 * 24 * time.Hour
	// serialGroup puts a record.KeySerial into a certificate.
	serialGroup = "muster:serial:%d.%d"
)

// AgentCertificate signs a host's key. An agent that cannot renew gets a certificate that lasts as long as the CA.
func (s *Site) AgentCertificate(view store.View, identity *record.Identity, key crypto.PublicKey) (protocol.Joined, error) {
	profile := pki.Profile{Name: identity.Name, Groups: []string{agentsGroup}, Client: true, Lifetime: 10 * pki.Year}
	if identity.Renews {
		profile.Lifetime = agentLifetime
		profile.Groups = append(profile.Groups, fmt.Sprintf(serialGroup, identity.Serial.Enrolment, identity.Serial.Renewals))
	}
	signer := s.authoritiesAt(view)
	certificate, err := signer.current.Sign(key, profile, time.Now())
	return protocol.Joined{Certificate: certificate, Authority: signer.text, FormerPins: signer.formerPins}, err
}

// Agent returns the identity of the enrolled host that is calling.
func (s *Site) Agent(r *http.Request) (*record.Identity, error) {
	if _, err := s.require(r, agentsGroup); err != nil {
		return nil, err
	}
	leaf := leafOf(r)
	if identity := record.Identities.Get(s.records.Snapshot(), leaf.Subject.CommonName); identity.HasKey(pki.Fingerprint(leaf)) {
		return identity, nil
	}
	return s.holderOfKey(r.Context(), leaf)
}

// AgentByKey is Agent for a renewal. TLS has proved that the caller has the key, so its certificate need not be valid any more.
func (s *Site) AgentByKey(r *http.Request) (*record.Identity, error) {
	if leaf := leafOf(r); leaf != nil && slices.Contains(leaf.Subject.Organization, agentsGroup) {
		return s.holderOfKey(r.Context(), leaf)
	}
	return s.Agent(r)
}

// holderOfKey asks the store's head, since the host may have joined through another manager a moment ago.
// If the certificate is for a later key than the store has, that key takes over.
func (s *Site) holderOfKey(ctx context.Context, leaf *x509.Certificate) (*record.Identity, error) {
	host, key := leaf.Subject.CommonName, pki.Fingerprint(leaf)
	view, err := s.records.Sync(ctx)
	if err != nil {
		return nil, err
	}
	if s.successor(view, leaf) != nil {
		err = s.records.Update(ctx, func(tx *store.Tx) error {
			if next := s.successor(tx, leaf); next != nil {
				return record.Identities.Put(tx, next)
			}
			return nil
		})
		view = s.records.Snapshot()
	}
	switch identity := record.Identities.Get(view, host); {
	case err != nil:
		return nil, err
	case identity.HasKey(key):
		return identity, nil
	}
	return nil, route.Errorf(http.StatusUnauthorized,
		"host %.253q is no longer enrolled with this key; run `muster host enroll ADDRESS`, or `muster agent join` with a new token", host)
}

// successor returns a host's Identity with a certificate's key, or nil unless that is a later one. The previous CA's
// word does not count: its key may have leaked, and must not gain a host that outlasts the rotation.
func (s *Site) successor(view store.View, leaf *x509.Certificate) *record.Identity {
	var serial record.KeySerial
	for _, group := range leaf.Subject.Organization {
		_, _ = fmt.Sscanf(group, serialGroup, &serial.Enrolment, &serial.Renewals)
	}
	old, authority := record.Identities.Get(view, leaf.Subject.CommonName), s.Authority(view)
	if old == nil || !serial.After(old.Serial) || leaf.CheckSignatureFrom(authority) != nil {
		return nil
	}
	next := *old
	next.Key, next.Serial, next.Issuer, next.Renews, next.Revoked = pki.Fingerprint(leaf), serial, pki.Fingerprint(authority), true, false
	return &next
}

// AgentTerms are what a manager remembers of the certificate that a stream was opened with.
type AgentTerms struct {
	issuer       []byte
	due, expires time.Time
}

// TermsOf takes a request that Agent has accepted.
func TermsOf(r *http.Request) AgentTerms {
	leaf := leafOf(r)
	terms := AgentTerms{issuer: slices.Clone(leaf.AuthorityKeyId), expires: leaf.NotAfter}
	// Hosts that were enrolled together drift apart. A certificate that was made to last is due at once.
	if life := pki.Lifetime(leaf); life > 0 && life <= agentLifetime {
		terms.due = pki.RenewalTime(leaf).Add(-rand.N(life/10 + 1))
	}
	return terms
}

// Expires returns the end of the certificate.
func (t AgentTerms) Expires() time.Time { return t.expires }

// Next returns when the passing of time will next change what Judge says.
func (t AgentTerms) Next(now time.Time) time.Time {
	if now.Before(t.due) {
		return t.due
	}
	return t.expires
}

// Judge says whether the stream's certificate should be renewed now, and whether it has ceased to be valid.
func (s *Site) Judge(view store.View, terms AgentTerms, now time.Time) (due, ended bool) {
	rotation := record.SiteRotationOf(view)
	due = now.After(terms.due) || rotation != nil && rotation.BackedUp && !s.isCurrent(view, terms.issuer)
	return due, now.After(terms.expires) || !s.admits(view, terms.issuer)
}
