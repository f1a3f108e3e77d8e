package etcdkv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/singleflight"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/manager/kv"
)

const (
	// reclaimEvery spaces out the attempts on an etcd that stays full.
	reclaimEvery   = 10 * time.Second
	reclaimTimeout = 5 * time.Minute
	// settleTime is longer than etcd gathers writes for. It counts pages as free only after that.
	settleTime = 250 * time.Millisecond
)

// space keeps etcd inside its quota.
type space struct {
	// quota is what the operator has set, or 0. leastHistory is the fewest bytes between two compactions, if the quota allows.
	quota, leastHistory int64
	seen                atomic.Pointer[kv.Space]
	// log is set once this manager may compact etcd's history.
	log atomic.Pointer[slog.Logger]

	// written counts the bytes since the revision mark. compacting holds a token during a compaction.
	written, mark atomic.Int64
	compacting    chan struct{}
	reclaiming    singleflight.Group
}

// Space implements kv.Backend.
func (b *Backend) Space() kv.Space {
	seen := *cmp.Or(b.space.seen.Load(), &kv.Space{})
	seen.Assumed = b.space.quota == 0 && seen.Quota == 0
	seen.Quota = cmp.Or(b.space.quota, seen.Quota, kv.DefaultQuota)
	return seen
}

func (b *Backend) measure(ctx context.Context) error {
	seen, err := b.link.measure(ctx)
	if err == nil {
		b.space.seen.Store(&seen)
	}
	return err
}

func isCrowded(space kv.Space) bool { return !space.Assumed && space.InUse > space.Quota/4*3 }

// watchSpace measures etcd until the Backend is closed, and makes room before that runs out.
func (b *Backend) watchSpace(every time.Duration) {
	var reclaimed time.Time
	_ = wait.PollUntilContextCancel(b.open, every, false, func(open context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(open, 5*time.Second)
		defer cancel()
		// An etcd that does not answer is for the store to report.
		err := b.measure(ctx)
		if now := b.Space(); err == nil && (now.Exhausted || isCrowded(now)) && time.Since(reclaimed) > reclaimEvery {
			b.awaitReclaim(open)
			reclaimed = time.Now()
		}
		return false, nil
	})
}

// compactAfter drops history by the bytes written, where a clock would let a burst fill the quota. It keeps what came since the
// last time, for lists that are under way. Writes wait while an earlier compaction has not caught up with them.
func (b *Backend) compactAfter(ctx context.Context, bytes int, revision int64) {
	s := &b.space
	// A compaction reads every key, so a larger store waits for more. History then stays below the size of all else.
	if now := b.Space(); s.log.Load() == nil || s.written.Add(int64(bytes)) < min(max(s.leastHistory, now.InUse/4), now.Quota/32) {
		return
	}
	select {
	case s.compacting <- struct{}{}:
	case <-ctx.Done():
		return
	}
	s.written.Store(0)
	old := s.mark.Swap(revision)
	go func() {
		defer func() { <-s.compacting }()
		ctx, cancel := context.WithTimeout(b.open, time.Minute)
		defer cancel()
		// The next one makes up for a failure, and the compaction by age reports one that lasts.
		_ = b.compact(ctx, old)
	}()
}

func (b *Backend) compact(ctx context.Context, revision int64) error {
	if revision == 0 {
		return nil
	}
	// Another manager, or etcd itself, may have been faster.
	if _, err := b.keys.Compact(ctx, revision, clientv3.WithCompactPhysical()); !errors.Is(err, rpctypes.ErrCompacted) {
		return err
	}
	return nil
}

// awaitSpace passes on the error of a write. If that was for lack of space it first makes room, so that another attempt succeeds.
func (b *Backend) awaitSpace(ctx context.Context, err error) error {
	if !isAny(err, rpctypes.ErrNoSpace) {
		return err
	}
	b.awaitReclaim(ctx)
	return fmt.Errorf("%w: %w", kv.ErrNoSpace, err)
}

func (b *Backend) awaitReclaim(ctx context.Context) {
	log := b.space.log.Load()
	if log == nil {
		return
	}
	done := b.space.reclaiming.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(b.open, reclaimTimeout)
		defer cancel()
		if err := b.reclaim(ctx, log); err != nil && b.open.Err() == nil {
			log.Error("the store is close to its quota, and no room could be made; compact and defragment etcd, or raise its quota", "error", err)
		}
		return nil, nil
	})
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// reclaim takes only steps that etcd allows while it refuses writes.
func (b *Backend) reclaim(ctx context.Context, log *slog.Logger) error {
	if err := b.dropHistory(ctx); err != nil {
		return err
	}
	if now := b.Space(); isCrowded(now) || now.Assumed && now.Exhausted {
		if err := cmp.Or(b.DeletePrefix(ctx, kv.Expendable), b.dropHistory(ctx)); err != nil {
			return err
		}
	}
	if !b.Space().Exhausted {
		return nil
	}
	if err := cmp.Or(b.link.shrink(ctx), b.measure(ctx)); err != nil {
		return err
	}
	now := b.Space()
	if !now.Assumed && now.InUse >= now.Quota {
		return fmt.Errorf("its keys alone take %d MiB of %d", now.InUse>>20, now.Quota>>20)
	}
	log.Warn("the store had reached its quota; it is compacted and defragmented, and takes writes again", "usedMiB", now.InUse>>20, "quotaMiB", now.Quota>>20)
	return nil
}

func (b *Backend) dropHistory(ctx context.Context) error {
	now, err := b.read(ctx, b.prefix+"site/probe")
	if err == nil {
		err = b.compact(ctx, now.Header.Revision)
	}
	if err != nil {
		return err
	}
	time.Sleep(settleTime)
	return b.measure(ctx)
}

type alarmCall = func(context.Context, *etcdserverpb.AlarmRequest) (*etcdserverpb.AlarmResponse, error)

// disarm lifts every member's alarm about space. A member that is still full raises its own again.
func disarm(ctx context.Context, call alarmCall) error {
	raised, err := call(ctx, &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_GET})
	for _, alarm := range raised.GetAlarms() {
		if err == nil && alarm.Alarm == etcdserverpb.AlarmType_NOSPACE {
			_, err = call(ctx, &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm})
		}
	}
	return err
}
