// Package pki makes keys, CAs and certificates. All keys are ECDSA P-256, and everything travels as PEM.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
)

// Key is a private key.
type Key struct{ *ecdsa.PrivateKey }

// NewKey makes a key.
func NewKey() Key {
	return Key{must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
}

// ParseKey reads what Key.PEM wrote.
func ParseKey(text string) (Key, error) {
	der, err := decode(text, "EC PRIVATE KEY")
	if err != nil {
		return Key{}, err
	}
	key, err := x509.ParseECPrivateKey(der)
	return Key{key}, err
}

// PEM returns the private key.
func (k Key) PEM() string {
	return encode("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(k.PrivateKey)))
}

// PublicPEM returns the public key.
func (k Key) PublicPEM() string {
	return encode("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(k.Public())))
}

// ParsePublicKey reads a PKIX public key.
func ParsePublicKey(text string) (crypto.PublicKey, error) {
	der, err := decode(text, "PUBLIC KEY")
	if err != nil {
		return nil, err
	}
	return x509.ParsePKIXPublicKey(der)
}

// ParseCertificate reads the first certificate in text.
func ParseCertificate(text string) (*x509.Certificate, error) {
	der, err := decode(text, "CERTIFICATE")
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

// CertificatePEM encodes a certificate.
func CertificatePEM(certificate *x509.Certificate) string {
	return encode("CERTIFICATE", certificate.Raw)
}

// Fingerprint returns the SHA-256 of a certificate's public key, in hexadecimal.
func Fingerprint(certificate *x509.Certificate) string {
	sum := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:])
}

func encode(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

func decode(text, label string) ([]byte, error) {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil, errors.New("not PEM")
	}
	if block.Type != label {
		return nil, fmt.Errorf("PEM holds a %s, not a %s", block.Type, label)
	}
	return block.Bytes, nil
}

// must is for calls that fail only on a curve or a template that this package never uses.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// KeyFingerprint returns what Fingerprint does for any certificate of this key.
func KeyFingerprint(public crypto.PublicKey) string {
	der, _ := x509.MarshalPKIXPublicKey(public)
	return Fingerprint(&x509.Certificate{RawSubjectPublicKeyInfo: der})
}
