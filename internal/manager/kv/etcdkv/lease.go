package etcdkv

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster/muster/internal/manager/kv"
)

// leaseSeconds is the least that an etcd with default timing grants.
const leaseSeconds = 2

// Hold implements kv.Backend.
func (b *Backend) Hold(ctx context.Context, key string, value []byte) (kv.Lease, error) {
	granted, err := b.client.Grant(ctx, leaseSeconds)
	if err != nil {
		return nil, err
	}
	if _, err := b.client.Put(ctx, b.prefix+key, string(value), clientv3.WithLease(granted.ID)); err != nil {
		return nil, err
	}
	return kv.Renewal{
		Every: 500 * time.Millisecond,
		// A new leader of etcd starts every lease afresh, so an election alone loses none.
		Patience: time.Duration(granted.TTL)*time.Second + 3*time.Second,
		Renew:    func(ctx context.Context) error { return b.renew(ctx, key, granted.ID) },
		Revoke:   func(ctx context.Context) { _, _ = b.client.Revoke(ctx, granted.ID) },
	}.Start(b.client.Ctx()), nil
}

func (b *Backend) renew(ctx context.Context, key string, id clientv3.LeaseID) error {
	_, err := b.client.KeepAliveOnce(ctx, id)
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return kv.ErrNotHeld
	}
	if err != nil {
		return err
	}
	held, err := b.client.Get(ctx, b.prefix+key)
	if err == nil && (len(held.Kvs) == 0 || held.Kvs[0].Lease != int64(id)) {
		return kv.ErrNotHeld
	}
	return err
}
