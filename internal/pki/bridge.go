package pki

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"time"
)

// Bridge certifies a successor's name and key. A chain that ends in the bridge leads those who trust only this
// CA to accept what the successor signs. Nothing leads the other way.
func (a *Authority) Bridge(successor *x509.Certificate) (string, error) {
	template := &x509.Certificate{
		Subject: successor.Subject, SubjectKeyId: successor.SubjectKeyId,
		NotBefore: successor.NotBefore, NotAfter: a.Certificate.NotAfter,
		KeyUsage: successor.KeyUsage, IsCA: true, BasicConstraintsValid: true, MaxPathLen: -1,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.Certificate, successor.PublicKey, a.key.PrivateKey)
	if err != nil {
		return "", fmt.Errorf("certifying the successor of %s: %w", a.Certificate.Subject.CommonName, err)
	}
	return encode("CERTIFICATE", der), nil
}

// ParseBundle returns the certificates in text, and passes over all else.
func ParseBundle(text string) []*x509.Certificate {
	var bundle []*x509.Certificate
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			bundle = append(bundle, certificate)
		}
	}
	return bundle
}

// Lifetime returns the lifetime that a certificate was issued with.
func Lifetime(certificate *x509.Certificate) time.Duration {
	return certificate.NotAfter.Sub(certificate.NotBefore.Add(Backdate))
}

// RenewalTime returns when two thirds of a certificate's life are over.
func RenewalTime(certificate *x509.Certificate) time.Time {
	return certificate.NotAfter.Add(-Lifetime(certificate) / 3).Truncate(time.Second)
}
