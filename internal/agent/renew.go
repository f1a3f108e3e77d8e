package agent

import (
	"context"
	"errors"
	"io"
	"net/http"
	"path/filepath"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// identityLock keeps a running agent and `muster agent join` from overwriting each other's keys.
const identityLock = "identity.lock"

func lockIdentity(ctx context.Context, dataDir string) (lock io.Closer, err error) {
	_ = attempts.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		lock, err = lockDir(filepath.Join(dataDir, identityLock))
		return !errors.Is(err, durable.ErrLocked), nil
	})
	return lock, err
}

// renewKey gives the host a new key and certificate. The key is on disk before it is used, and the old one works until then,
// so a crash at any point leaves the host with one that the managers know.
func renewKey(ctx context.Context, config Config, id *identity) error {
	held := []pki.Pair{{Certificate: id.Certificate, Key: id.Key}}
	if id.Previous != nil {
		held = append(held, *id.Previous)
	}
	key := pki.NewKey()
	var refused error
	for _, pair := range held {
		as := *id
		as.Certificate, as.Key = pair.Certificate, pair.Key
		manager, err := newManagerLink(config, &as)
		if err != nil {
			return err
		}
		issued, err := exchange[protocol.Joined](ctx, manager, http.MethodPost, protocol.RenewPath, protocol.Renewal{PublicKey: key.PublicPEM(), Hardware: config.OS.Hardware()})
		if isUnauthorized(err) {
			refused = err
			continue
		}
		if err == nil {
			err = id.adopt(key.PEM(), issued)
		}
		if err != nil {
			return err
		}
		id.Previous = &pair
		return id.save(config.DataDir)
	}
	return refused
}

// refresh has new connections use another credential: the one on disk if `muster agent join` has changed it, or else a renewed one.
func (a *agent) refresh(ctx context.Context) error {
	lock, err := lockIdentity(ctx, a.DataDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if a.reload() {
		return nil
	}
	id, err := loadIdentity(a.Config)
	if err == nil {
		err = renewKey(ctx, a.Config, id)
	}
	if err != nil {
		return err
	}
	a.Log.Info("renewed the host's key and certificate")
	return a.manager.use(id)
}

// reload reports whether the credential on disk was another than the one in use.
func (a *agent) reload() bool {
	var id identity
	return readStamped(filepath.Join(a.DataDir, IdentityFile), &id) == nil && id.Certificate != a.manager.credential.Load().certificate && a.manager.use(&id) == nil
}
