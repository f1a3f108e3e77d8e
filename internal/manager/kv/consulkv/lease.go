package consulkv

import (
	"context"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/muster/muster/internal/manager/kv"
)

// sessionTTL is the least that Consul allows. It lets a session last up to twice as long.
const sessionTTL = 10 * time.Second

// sessionRequest stands in for the library's, which cannot ask for no lock delay.
type sessionRequest struct {
	Name, TTL, LockDelay, Behavior string
	// With no checks, nothing but the TTL decides how long the session lasts.
	Checks, NodeChecks []string
}

// Hold implements kv.Backend.
func (b *Backend) Hold(ctx context.Context, key string, value []byte) (kv.Lease, error) {
	request := sessionRequest{
		Name: b.prefix + key, TTL: sessionTTL.String(), LockDelay: "0s", Behavior: consul.SessionBehaviorDelete, Checks: []string{}, NodeChecks: []string{},
	}
	var session struct{ ID string }
	err := b.agents.Each(ctx, func(ctx context.Context, agent *consul.Client) error {
		_, err := agent.Raw().Write("/v1/session/create", request, &session, writing(ctx))
		return err
	})
	if err != nil {
		return nil, err
	}
	// Deleting the key frees it from an earlier holder's session.
	_, err = b.transact(ctx, consul.TxnOps{
		{KV: &consul.KVTxnOp{Verb: consul.KVDelete, Key: b.prefix + key}},
		{KV: &consul.KVTxnOp{Verb: consul.KVLock, Key: b.prefix + key, Value: value, Session: session.ID}},
	})
	if err != nil {
		return nil, err
	}
	return kv.Renewal{
		Every: time.Second, Patience: 2 * sessionTTL,
		Renew: func(ctx context.Context) error { return b.renew(ctx, key, session.ID) },
		Revoke: func(ctx context.Context) {
			_ = b.agents.Each(ctx, func(ctx context.Context, agent *consul.Client) error {
				_, err := agent.Session().Destroy(session.ID, writing(ctx))
				return err
			})
		},
	}.Start(b.open), nil
}

func (b *Backend) renew(ctx context.Context, key, session string) error {
	err := b.agents.Each(ctx, func(ctx context.Context, agent *consul.Client) error {
		_, _, err := agent.Session().Renew(session, writing(ctx))
		return err
	})
	if err != nil {
		return err
	}
	pair, err := b.get(ctx, key)
	if err == nil && (pair == nil || pair.Session != session) {
		return kv.ErrNotHeld
	}
	return err
}
