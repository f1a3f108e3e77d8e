package auth

import (
	"bytes"
	"crypto/x509"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
)

// authorities are a record.Site, parsed. They change only when the CA is replaced.
type authorities struct {
	current *pki.Authority
	// text is current's certificate.
	text string
	// previous is the CA that current replaced, or nil.
	previous *x509.Certificate
	// alone has current, and both has previous too.
	alone, both *x509.CertPool
	// chain follows a manager's own certificate.
	chain string
	// formerPins are the fingerprints of the founding CA and of the last few that were replaced.
	formerPins []string
}

func parseAuthorities(site *record.Site) (*authorities, error) {
	current, err := site.Authority.Authority()
	if err != nil {
		return nil, err
	}
	a := &authorities{current: current, text: site.Authority.Certificate, alone: current.Pool(), both: current.Pool()}
	replaced := site.Founding
	for _, former := range site.Former {
		a.chain, replaced = a.chain+former.Bridge, replaced+former.Certificate
	}
	for _, certificate := range pki.ParseBundle(replaced) {
		a.formerPins = append(a.formerPins, pki.Fingerprint(certificate))
	}
	if len(site.Former) > 0 {
		if a.previous, err = pki.ParseCertificate(site.Former[0].Certificate); err != nil {
			return nil, err
		}
		a.both.AddCert(a.previous)
		a.chain += site.Former[len(site.Former)-1].Certificate
	}
	// A join token has only a fingerprint, so the chain has every CA's key. A new front door trusts the last certificate.
	a.chain += a.text
	return a, nil
}

// authoritiesAt parses only after a change. The record is sealed, so it is as some manager wrote it; should it not parse
// all the same, the last CAs stay.
func (s *Site) authoritiesAt(view store.View) *authorities {
	site, known := record.Sites.Get(view, record.SiteName), s.parsed.Load()
	if known.text == site.Authority.Certificate {
		return known
	}
	parsed, err := parseAuthorities(site)
	if err != nil {
		return known
	}
	s.parsed.Store(parsed)
	return parsed
}

func (s *Site) authorities() *authorities { return s.authoritiesAt(s.records.Snapshot()) }

// roots are the CAs whose certificates are admitted.
func (s *Site) roots(view store.View) *x509.CertPool {
	if record.SiteRotationOf(view) != nil {
		return s.authoritiesAt(view).both
	}
	return s.authoritiesAt(view).alone
}

// isCurrent takes the AuthorityKeyId of a certificate that has been verified.
func (s *Site) isCurrent(view store.View, issuer []byte) bool {
	return bytes.Equal(issuer, s.authoritiesAt(view).current.Certificate.SubjectKeyId)
}

// admits is roots for a certificate that was verified earlier.
func (s *Site) admits(view store.View, issuer []byte) bool {
	return s.isCurrent(view, issuer) || record.SiteRotationOf(view) != nil && bytes.Equal(issuer, s.authoritiesAt(view).previous.SubjectKeyId)
}

// Authority returns the certificate of the site's CA.
func (s *Site) Authority(view store.View) *x509.Certificate {
	return s.authoritiesAt(view).current.Certificate
}

// pin is the fingerprint by which a join token's holder knows the site.
func (s *Site) pin() string { return pki.Fingerprint(s.authorities().current.Certificate) }
