package pki

import (
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"time"
)

const (
	// Backdate is how long before it is made a certificate is valid, for hosts whose clocks are behind.
	Backdate = time.Hour
	// Year is a common lifetime.
	Year = 365 * 24 * time.Hour

	authorityLifetime = 10 * Year
)

// Pair is a certificate and its private key.
type Pair struct {
	Certificate string `json:"certificate"`
	Key         string `json:"key"`
}

// NewAuthority makes a self-signed CA.
func NewAuthority(name string, now time.Time) Pair {
	return newAuthority(name, now.Add(-Backdate), now)
}

// Successor makes a CA to replace this one. It is valid from the same time, so a clock that is ahead locks nobody out.
func (a *Authority) Successor(name string, now time.Time) Pair {
	return newAuthority(name, slices.MinFunc([]time.Time{a.Certificate.NotBefore, now.Add(-Backdate)}, time.Time.Compare), now)
}

func newAuthority(name string, since, now time.Time) Pair {
	key := NewKey()
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: since, NotAfter: now.Add(authorityLifetime),
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		// A limit to the path would leave no room for the Bridge to a successor.
		IsCA: true, BasicConstraintsValid: true, MaxPathLen: -1,
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key.PrivateKey))
	return Pair{Certificate: encode("CERTIFICATE", der), Key: key.PEM()}
}

// Authority signs certificates.
type Authority struct {
	Certificate *x509.Certificate
	key         Key
}

// Authority parses the pair for signing.
func (p Pair) Authority() (*Authority, error) {
	certificate, err := ParseCertificate(p.Certificate)
	if err != nil {
		return nil, fmt.Errorf("a CA's certificate: %w", err)
	}
	key, err := ParseKey(p.Key)
	if err != nil {
		return nil, fmt.Errorf("the key of CA %s: %w", certificate.Subject.CommonName, err)
	}
	if key.Curve != elliptic.P256() || !key.PublicKey.Equal(certificate.PublicKey) {
		return nil, fmt.Errorf("the key of CA %s is not the P-256 key of its certificate", certificate.Subject.CommonName)
	}
	return &Authority{Certificate: certificate, key: key}, nil
}

// Pool returns a pool that trusts this CA alone.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.Certificate)
	return pool
}

// Issue makes a key and signs it, for a holder in this process.
func (a *Authority) Issue(profile Profile, now time.Time) (Pair, error) {
	key := NewKey()
	certificate, err := a.Sign(key.Public(), profile, now)
	return Pair{Certificate: certificate, Key: key.PEM()}, err
}

// DueForRenewal reports whether two thirds of a certificate's life are over.
func DueForRenewal(certificate *x509.Certificate, now time.Time) bool {
	return now.After(RenewalTime(certificate))
}
