package etcdkv

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster/muster/internal/manager/kv"
)

func TestAMemberWithoutAMajorityAnswersOnlyPeeks(t *testing.T) {
	t.Parallel()
	a := start(t, "a", t.TempDir(), nil)
	b, c := start(t, "b", t.TempDir(), a), start(t, "c", t.TempDir(), a)
	expect(t, a, "a b c")
	put(t, a, "k")
	b.Close()
	c.Close()
	if entry, err := a.Peek(t.Context(), "k"); err != nil || string(entry.Value) != "x" {
		t.Errorf("Peek gave %+v, %v", entry, err)
	}
	for name, call := range map[string]func(context.Context) error{
		"Get":  func(ctx context.Context) error { _, err := a.Get(ctx, "k"); return err },
		"List": func(ctx context.Context) error { _, err := a.List(ctx, ""); return err },
		"Keys": func(ctx context.Context) error { _, err := a.Keys(ctx, ""); return err },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		if call(ctx) == nil {
			t.Errorf("%s was answered", name)
		}
		cancel()
	}

	t.Log("it founded the group alone, and does not elect itself on a restart")
	a.Close()
	a.config.Peers = nil
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	if _, err := Start(ctx, a.config); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("it started with %v", err)
	}
}

// unapplied is a member that tells its watchers of writes, and does not show them to its own readers yet.
type unapplied struct {
	clientv3.KV
	shown *clientv3.GetResponse
}

func (u unapplied) Get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	if clientv3.OpGet(key, options...).IsSerializable() {
		return u.shown, nil
	}
	return u.KV.Get(ctx, key, options...)
}

func TestAWatchListsTheWriteThatWokeIt(t *testing.T) {
	t.Parallel()
	m := start(t, "a", t.TempDir(), nil)
	slow := &Backend{keys: unapplied{m.keys, must(m.read(t.Context(), m.prefix+"k"))}, link: m.link, prefix: m.prefix}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var listed []int
	_ = slow.WatchPrefix(ctx, "k", func(entries []kv.Entry) {
		if listed = append(listed, len(entries)); len(listed) == 1 {
			put(t, m, "k")
		} else {
			cancel()
		}
	})
	if fmt.Sprint(listed) != "[0 1]" {
		t.Errorf("the watch listed %v keys", listed)
	}
}

func TestHistoryIsDroppedOnceABurstIsOver(t *testing.T) {
	t.Parallel()
	m := must(Start(t.Context(), Config{Dir: t.TempDir(), Name: "a", Address: "localhost:2380", History: time.Hour, Log: slog.New(slog.DiscardHandler)}))
	defer m.Close()
	var earlier, version uint64
	for range 2 * m.space.leastHistory >> 20 {
		earlier, version = version, must(m.Commit(t.Context(), kv.Txn{Guard: "k", Version: version, Ops: []kv.Op{{Key: "k", Value: make([]byte, 1<<20)}}}))
	}
	eventually(t, func(ctx context.Context) error {
		if _, err := m.read(ctx, m.prefix+"k", clientv3.WithRev(int64(earlier))); !errors.Is(err, rpctypes.ErrCompacted) {
			return errors.Join(errors.New("the last value but one is still there"), err)
		}
		return nil
	})
	if entry := must(m.Get(t.Context(), "k")); entry.Version != version {
		t.Errorf("the key has version %d, want %d", entry.Version, version)
	}
}
