package balancer

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/muster/muster/internal/durable"
)

// configFormat is the version of the file that this program writes, and the newest that it reads.
const configFormat = 1

// Config is the content of a balancer's file.
type Config struct {
	// Listen and each of Backends are a host and a port.
	Listen   string   `json:"listen"`
	Backends []string `json:"backends"`
	// Prefer is the backend on the same host, if any. It gets all new connections while it is ready.
	Prefer string `json:"prefer,omitempty"`
	// CAFile holds, as PEM, the CA that signed the backends' certificates.
	CAFile string `json:"authorityFile"`
	// RenewalsFile changes when the clients have new certificates. Their connections are then ended, so that they show them.
	RenewalsFile string `json:"renewalsFile,omitempty"`
}

// Write replaces the file at path, unless it already says the same. A running balancer follows it.
func (c Config) Write(path string) error {
	return durable.Write(path, durable.Encode(configFormat, c), 0o644)
}

// settings are a Config and the content of its CAFile.
type settings struct {
	Config
	ca string
}

func load(path string) (settings, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return settings{}, err
	}
	var file Config
	if err := durable.Decode(path, content, configFormat, &file); err != nil {
		return settings{}, err
	}
	var faults []error
	if _, _, err := net.SplitHostPort(file.Listen); err != nil {
		faults = append(faults, fmt.Errorf("listen: %q is not HOST:PORT", file.Listen))
	}
	for i, address := range file.Backends {
		if _, _, err := net.SplitHostPort(address); err != nil {
			faults = append(faults, fmt.Errorf("backends[%d]: %q is not HOST:PORT", i, address))
		}
	}
	ca, err := os.ReadFile(file.CAFile)
	if err != nil {
		faults = append(faults, fmt.Errorf("authorityFile: %w", err))
	}
	if err := errors.Join(faults...); err != nil {
		return settings{}, fmt.Errorf("%s: %w", path, err)
	}
	return settings{file, string(ca)}, nil
}

func (s settings) roots() (*x509.CertPool, error) {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(s.ca)) {
		return nil, fmt.Errorf("authorityFile: %s holds no PEM certificate", s.CAFile)
	}
	return roots, nil
}
