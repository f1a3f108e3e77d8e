package agent

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// Join enrols the host and returns its name. If a manager already knows the host, it changes nothing.
func Join(ctx context.Context, config Config) (string, error) {
	config.complete()
	id, err := loadIdentity(config)
	if err != nil {
		return "", err
	}
	if id.Certificate != "" {
		if token, err := protocol.ParseToken(config.Token); err == nil && !id.trusts(token) {
			return "", fmt.Errorf("host %q belongs to another site than the token's; run `muster agent uninstall` on it first", id.Name)
		}
		manager, err := newManagerLink(config, id)
		if err != nil {
			return "", err
		}
		if err := manager.enrolled(ctx); !isRefusal(err) {
			return id.Name, errors.Join(err, id.save(config.DataDir))
		}
	}
	return id.Name, join(ctx, config, id)
}

func (id *identity) trusts(token protocol.Token) bool {
	authority, err := pki.ParseCertificate(id.Authority)
	return err == nil && pki.Fingerprint(authority) == token.Authority
}

// joinPatiently waits out managers that are down, but not one that says no.
func joinPatiently(ctx context.Context, config Config, id *identity) error {
	for retry := newBackoff(); ; {
		err := join(ctx, config, id)
		if err == nil || isRefusal(err) {
			return err
		}
		config.Log.Warn("cannot join yet; trying again", "error", err)
		if !retry.wait(ctx) {
			return nil
		}
	}
}

func join(ctx context.Context, config Config, id *identity) error {
	if config.Token == "" {
		return refusal("this host has not joined a site; give --token, from `muster token create`")
	}
	token, err := protocol.ParseToken(config.Token)
	if err != nil {
		return refusal(err.Error())
	}
	key, err := pki.ParseKey(id.Key)
	if err != nil {
		return refusal(fmt.Sprintf("the key in %s: %v", identityFile, err))
	}
	// The key is on disk before the token is spent on it, so that a join whose answer is lost can be repeated.
	if err := id.save(config.DataDir); err != nil {
		return err
	}
	var authority atomic.Pointer[x509.Certificate]
	pinned := &tls.Config{
		// The usual verification needs the authority, which is known only by its fingerprint so far.
		InsecureSkipVerify: true, ServerName: protocol.ServerName, CurvePreferences: keyExchanges,
		VerifyConnection: func(connection tls.ConnectionState) error {
			found, err := verifyPinned(connection.PeerCertificates, token.Authority)
			authority.CompareAndSwap(nil, found)
			return err
		},
	}
	request := protocol.Join{Token: token.Text(), Name: id.Name, PublicKey: key.PublicPEM(), Hardware: id.Hardware}
	managers := &managerLink{servers: newServers(id.Servers, learned{}), dial: config.Dial, security: pinned}
	joined, err := exchange[protocol.Joined](ctx, managers, http.MethodPost, protocol.JoinPath, request)
	if err != nil {
		return err
	}
	id.Certificate, id.Authority = joined.Certificate, pki.CertificatePEM(authority.Load())
	return id.save(config.DataDir)
}

func verifyPinned(chain []*x509.Certificate, fingerprint string) (*x509.Certificate, error) {
	for _, candidate := range chain {
		if !candidate.IsCA || pki.Fingerprint(candidate) != fingerprint || candidate.CheckSignatureFrom(candidate) != nil {
			continue
		}
		roots := x509.NewCertPool()
		roots.AddCert(candidate)
		if _, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, DNSName: protocol.ServerName}); err != nil {
			return nil, fmt.Errorf("%w; if that is about time, check this host's clock", err)
		}
		return candidate, nil
	}
	return nil, refusal("the server is not a manager of the site that made the token; check --server")
}
