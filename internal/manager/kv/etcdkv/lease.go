package etcdkv

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster/muster/internal/manager/kv"
)

// leaseSeconds is the least that an etcd with default timing grants.
const leaseSeconds = 2

// Hold implements kv.Backend.
func (b *Backend) Hold(ctx context.Context, key string, value []byte) (kv.Lease, error) {
	lease, err := b.hold(ctx, key, value)
	if err = b.awaitSpace(ctx, err); errors.Is(err, kv.ErrNoSpace) {
		return b.hold(ctx, key, value)
	}
	return lease, err
}

func (b *Backend) hold(ctx context.Context, key string, value []byte) (kv.Lease, error) {
	var granted *etcdserverpb.LeaseGrantResponse
	err := b.link.write(ctx, func(ctx context.Context) (err error) {
		if granted, err = b.leases.LeaseGrant(ctx, &etcdserverpb.LeaseGrantRequest{TTL: leaseSeconds}); err == nil {
			_, err = b.keys.Put(ctx, b.prefix+key, string(value), clientv3.WithLease(clientv3.LeaseID(granted.ID)))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return kv.Renewal{
		Every: 500 * time.Millisecond,
		// A new leader of etcd starts every lease afresh, so an election alone loses none.
		Patience: time.Duration(granted.TTL)*time.Second + 3*time.Second,
		Renew:    func(ctx context.Context) error { return b.renew(ctx, key, granted.ID) },
		Revoke: func(ctx context.Context) {
			_, _ = b.leases.LeaseRevoke(ctx, &etcdserverpb.LeaseRevokeRequest{ID: granted.ID})
		},
	}.Start(b.open), nil
}

func (b *Backend) renew(ctx context.Context, key string, id int64) error {
	if err := b.link.keepAlive(ctx, id); err != nil {
		return err
	}
	// A lease that has run out takes its key along, so this is the one check for expiry, deletion and takeover.
	held, err := b.read(ctx, b.prefix+key)
	if err == nil && (len(held.Kvs) == 0 || held.Kvs[0].Lease != id) {
		return kv.ErrNotHeld
	}
	return err
}
