package kv

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
)

// Access names the files that a manager proves itself to a Remote with. Its errors are in the words of the command line.
type Access struct {
	TLS                                     bool
	AuthorityFile, CertificateFile, KeyFile string
	CredentialsFile                         string
}

func (a Access) secure() bool {
	return a.TLS || a.AuthorityFile != "" || a.CertificateFile != "" || a.KeyFile != ""
}

func (a Access) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	var faults []error
	if a.AuthorityFile != "" {
		config.RootCAs = x509.NewCertPool()
		if authorities, err := readSmall(a.AuthorityFile); err != nil {
			faults = append(faults, fmt.Errorf("--store-ca: %w", err))
		} else if !config.RootCAs.AppendCertsFromPEM(authorities) {
			faults = append(faults, fmt.Errorf("--store-ca: %s holds no certificate in PEM", a.AuthorityFile))
		}
	}
	if (a.CertificateFile == "") != (a.KeyFile == "") {
		faults = append(faults, errors.New("--store-cert and --store-key go together"))
	} else if a.CertificateFile != "" {
		// The files are read for each connection, so a renewed certificate needs no restart.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			certificate, err := tls.LoadX509KeyPair(a.CertificateFile, a.KeyFile)
			return &certificate, err
		}
		if _, err := config.GetClientCertificate(nil); err != nil {
			faults = append(faults, fmt.Errorf("--store-cert and --store-key: %w", err))
		}
	}
	return config, errors.Join(faults...)
}

func (a Access) credentials() (string, error) {
	if a.CredentialsFile == "" {
		return "", nil
	}
	content, err := readSmall(a.CredentialsFile)
	if err != nil {
		return "", fmt.Errorf("--store-credentials-file: %w", err)
	}
	line := strings.TrimRight(string(content), "\r\n")
	if line == "" || strings.ContainsFunc(line, unicode.IsControl) {
		return "", fmt.Errorf("--store-credentials-file: %s must hold one line: USER:PASSWORD for etcd, or Consul's token", a.CredentialsFile)
	}
	return line, nil
}

func readSmall(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, 4<<20))
}
