package etcdkv

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"k8s.io/apimachinery/pkg/util/wait"
)

// KeepCompacted drops etcd's history once it is older than keep, until the Backend is closed. Left to its defaults,
// etcd keeps every version of every key until its quota is spent. It has no compaction by prefix, so all of its users' history goes.
// From then on the Backend also compacts by the bytes written, and makes room in an etcd that is full.
func (b *Backend) KeepCompacted(keep time.Duration, log *slog.Logger) {
	b.space.log.Store(log)
	var old int64
	wait.Until(func() {
		ctx, cancel := context.WithTimeout(b.open, time.Minute)
		now, err := b.read(ctx, b.prefix+"site/probe")
		if err == nil && old > 0 {
			_, err = b.keys.Compact(ctx, old)
		}
		cancel()
		// Another manager, or etcd itself, may have been faster.
		if err != nil && !errors.Is(err, rpctypes.ErrCompacted) && b.open.Err() == nil {
			log.Warn("cannot compact etcd's history; if that lasts, give etcd --auto-compaction-retention and this manager --store-history 0", "error", err)
		}
		if now != nil {
			old = now.Header.Revision
		}
	}, keep, b.open.Done())
}
