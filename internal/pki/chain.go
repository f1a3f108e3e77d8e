package pki

import (
	"crypto/x509"
	"errors"
	"slices"
	"time"
)

// ErrNotPinned means that a chain has no CA with the fingerprint that was asked for.
var ErrNotPinned = errors.New("the server's certificate is not from the pinned CA")

// VerifyServer verifies the chain that a server sent, which may reach the roots through bridges.
func VerifyServer(chain []*x509.Certificate, roots *x509.CertPool, name string) error {
	return verifyServerAt(time.Time{}, chain, roots, name)
}

// verifyServerAt takes the zero time for now.
func verifyServerAt(at time.Time, chain []*x509.Certificate, roots *x509.CertPool, name string) error {
	bridges := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		bridges.AddCert(certificate)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: bridges, DNSName: name, CurrentTime: at})
	return err
}

// VerifyPinned is VerifyServer for a CA that is known only by its Fingerprint. It returns the chain's certificate for that key.
func VerifyPinned(chain []*x509.Certificate, fingerprint, name string) (*x509.Certificate, error) {
	return verifyPinnedAt(time.Time{}, chain, fingerprint, name)
}

// VerifyPinnedWithoutClock is VerifyPinned for a machine that has yet to learn the time. It judges the chain as of its newest certificate.
func VerifyPinnedWithoutClock(chain []*x509.Certificate, fingerprint, name string) error {
	newest := slices.MaxFunc(chain, func(a, b *x509.Certificate) int { return a.NotBefore.Compare(b.NotBefore) })
	_, err := verifyPinnedAt(newest.NotBefore, chain, fingerprint, name)
	return err
}

func verifyPinnedAt(at time.Time, chain []*x509.Certificate, fingerprint, name string) (*x509.Certificate, error) {
	for _, candidate := range chain {
		if candidate.IsCA && Fingerprint(candidate) == fingerprint {
			roots := x509.NewCertPool()
			roots.AddCert(candidate)
			return candidate, verifyServerAt(at, chain, roots, name)
		}
	}
	return nil, ErrNotPinned
}
