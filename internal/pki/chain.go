package pki

import (
	"crypto/x509"
	"errors"
)

// ErrNotPinned means that a chain has no CA with the fingerprint that was asked for.
var ErrNotPinned = errors.New("the server's certificate is not from the pinned CA")

// VerifyServer verifies the chain that a server sent, which may reach the roots through bridges.
func VerifyServer(chain []*x509.Certificate, roots *x509.CertPool, name string) error {
	bridges := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		bridges.AddCert(certificate)
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: bridges, DNSName: name})
	return err
}

// VerifyPinned is VerifyServer for a CA that is known only by its Fingerprint. It returns the chain's certificate for that key.
func VerifyPinned(chain []*x509.Certificate, fingerprint, name string) (*x509.Certificate, error) {
	for _, candidate := range chain {
		if candidate.IsCA && Fingerprint(candidate) == fingerprint {
			roots := x509.NewCertPool()
			roots.AddCert(candidate)
			return candidate, VerifyServer(chain, roots, name)
		}
	}
	return nil, ErrNotPinned
}
