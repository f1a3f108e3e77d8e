package trust

import (
	"crypto/x509"
	"os"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// files are the paths of one identity. A new key waits in nextKey until its certificate is in place.
type files struct{ certificate, key, nextKey string }

func (k *Keeper) filesOf(identity protocol.Identity) files {
	return files{k.config.Certificate(identity), k.config.Key(identity), k.config.Key(identity) + ".next"}
}

// read returns the certificate, or nil.
func (f files) read() *x509.Certificate {
	content, _ := os.ReadFile(f.certificate)
	certificate, _ := pki.ParseCertificate(string(content))
	return certificate
}

// recover finishes an install that was cut off, and returns the certificate; nil if there is none that matches the key.
func (f files) recover() (*x509.Certificate, error) {
	certificate := f.read()
	switch {
	case certificate == nil:
		return nil, nil
	case holdsKeyOf(f.nextKey, certificate):
		return certificate, os.Rename(f.nextKey, f.key)
	case holdsKeyOf(f.key, certificate):
		return certificate, nil
	}
	return nil, nil
}

// keyToSign returns the public half of the present key, or of the next.
func (f files) keyToSign(keep bool) (string, error) {
	path := f.nextKey
	if keep {
		path = f.key
	}
	key, err := readKey(path)
	if err != nil && !keep {
		key = pki.NewKey()
		err = durable.Write(path, []byte(key.PEM()), 0o600)
	}
	if err != nil {
		return "", err
	}
	return key.PublicPEM(), nil
}

func (f files) install(chain string) error {
	if err := durable.Write(f.certificate, []byte(chain), 0o600); err != nil {
		return err
	}
	_, err := f.recover()
	return err
}

func readKey(path string) (pki.Key, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return pki.Key{}, err
	}
	return pki.ParseKey(string(content))
}

func holdsKeyOf(path string, certificate *x509.Certificate) bool {
	key, err := readKey(path)
	return err == nil && key.PublicKey.Equal(certificate.PublicKey)
}
