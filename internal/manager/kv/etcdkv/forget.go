package etcdkv

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// listGrace lets a List that is under way read its last page.
const listGrace = time.Second

// Forget implements kv.Forgetter. As with KeepCompacted, the history of all of etcd's users goes.
func (b *Backend) Forget(ctx context.Context) error {
	now, err := b.read(ctx, b.prefix+"site/probe")
	if err != nil {
		return err
	}
	select {
	case <-time.After(listGrace):
	case <-ctx.Done():
		return ctx.Err()
	}
	if _, err := b.keys.Compact(ctx, now.Header.Revision, clientv3.WithCompactPhysical()); !errors.Is(err, rpctypes.ErrCompacted) {
		return err
	}
	return nil
}

// Forget also copies this member's database, whose free pages keep what compaction has dropped. The write-ahead log is beyond it.
func (m *Embedded) Forget(ctx context.Context) error {
	if err := m.Backend.Forget(ctx); err != nil {
		return err
	}
	return m.etcd.Server.Defragment()
}
