package agent

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// Join enrols the host and returns its name. If a manager already knows the host, it changes nothing.
func Join(ctx context.Context, config Config) (string, error) {
	config.complete()
	lock, err := lockIdentity(ctx, config.DataDir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	id, err := loadIdentity(config)
	if err != nil {
		return "", err
	}
	if id.Certificate == "" {
		return id.Name, join(ctx, config, id)
	}
	manager, err := newManagerLink(config, id)
	if err != nil {
		return "", err
	}
	token, noToken := protocol.ParseToken(config.Token)
	former := noToken == nil && slices.Contains(id.FormerPins, token.Authority)
	if noToken == nil && !former && token.Authority != id.pin() && !manager.vouchesFor(ctx, token.Authority) {
		return "", fmt.Errorf("host %q belongs to another site than the token's; run `muster agent uninstall` on it first", id.Name)
	}
	if err = manager.enrolled(ctx); isUnauthorized(err) {
		err = renewKey(ctx, config, id)
	}
	// A site that was restored from before a rotation has a CA that the host has ceased to trust.
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); isRefusal(err) || former && untrusted {
		return id.Name, join(ctx, config, id)
	}
	return id.Name, errors.Join(err, id.save(config.DataDir))
}

// JoinOnceUp enrols a new host. It waits for managers that are down, for as long as ctx lasts.
func JoinOnceUp(ctx context.Context, config Config) error {
	config.complete()
	lock, err := lockIdentity(ctx, config.DataDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	id, err := loadIdentity(config)
	if err != nil || id.Certificate != "" {
		return err
	}
	if err := joinPatiently(ctx, config, id); err != nil || id.Certificate == "" {
		return cmp.Or(err, context.Cause(ctx))
	}
	// An attempt may have failed only to save.
	return id.save(config.DataDir)
}

// vouchesFor reports whether a manager that the host trusts names a CA as its site's. The host may have missed a rotation.
func (m *managerLink) vouchesFor(ctx context.Context, pin string) bool {
	conn, err := m.connectToAny(ctx, m.servers.inOrder())
	if err != nil {
		return false
	}
	defer conn.Close()
	_, err = pki.VerifyPinned(conn.Conn.(*tls.Conn).ConnectionState().PeerCertificates, pin, protocol.ServerName)
	return err == nil
}

// joinPatiently waits out managers that are down, but not one that says no.
func joinPatiently(ctx context.Context, config Config, id *identity) error {
	err := attempts.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		err := join(ctx, config, id)
		if err == nil || isRefusal(err) {
			return true, err
		}
		config.Log.Warn("cannot join yet; trying again", "error", err)
		return false, nil
	})
	if !isRefusal(err) {
		return nil
	}
	return err
}

func join(ctx context.Context, config Config, id *identity) error {
	if config.Token == "" {
		return refusal("this host has not joined a site; give --token, from `muster token create`")
	}
	token, err := protocol.ParseToken(config.Token)
	if err != nil {
		return refusal(err.Error())
	}
	// A key that was turned away may have been revoked, and is not offered again.
	offered, rejoins := id.Key, id.Certificate != ""
	if rejoins {
		id.NextKey = cmp.Or(id.NextKey, pki.NewKey().PEM())
		offered = id.NextKey
	}
	key, err := pki.ParseKey(offered)
	if err != nil {
		return refusal(fmt.Sprintf("the key in %s: %v", IdentityFile, err))
	}
	// The key is on disk before the token is spent on it, so that a join whose answer is lost can be repeated.
	if err := id.save(config.DataDir); err != nil {
		return err
	}
	var ca atomic.Pointer[x509.Certificate]
	pinned := &tls.Config{
		// The usual verification needs the CA, which is known only by its fingerprint so far.
		InsecureSkipVerify: true, ServerName: protocol.ServerName, CurvePreferences: keyExchanges,
		VerifyConnection: func(connection tls.ConnectionState) error {
			found, err := verifyPinned(connection.PeerCertificates, token.Authority)
			ca.CompareAndSwap(nil, found)
			return err
		},
	}
	request := protocol.Join{Token: token.Text(), Name: id.Name, PublicKey: key.PublicPEM(), Hardware: id.Hardware, Renews: true, Rejoins: rejoins}
	managers := &managerLink{servers: newServers(id.Servers, learned{}), dial: config.Dial}
	managers.credential.Store(&credential{security: pinned})
	joined, err := exchange[protocol.Joined](ctx, managers, http.MethodPost, protocol.JoinPath, request)
	if err != nil {
		return err
	}
	joined.Authority = cmp.Or(joined.Authority, pki.CertificatePEM(ca.Load()))
	if err := id.adopt(offered, joined); err != nil {
		return err
	}
	id.Previous = nil
	return id.save(config.DataDir)
}

func verifyPinned(chain []*x509.Certificate, fingerprint string) (*x509.Certificate, error) {
	ca, err := pki.VerifyPinned(chain, fingerprint, protocol.ServerName)
	if errors.Is(err, pki.ErrNotPinned) {
		return nil, refusal("the server is not a manager of the site that made the token; check --server")
	}
	if err != nil {
		return nil, fmt.Errorf("%w; if that is about time, check this host's clock", err)
	}
	return ca, nil
}
