package kv_test

import (
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/etcdkv"
	"github.com/muster/muster/internal/manager/kv/kvtest"
	"github.com/muster/muster/internal/testenv"
)

const smallQuota = 32 << 20

// swap writes a key under a guard of its own, as the store does under its head.
func swap(t *testing.T, backend kv.Backend, op kv.Op) error {
	guard, err := backend.Get(t.Context(), "guard")
	if err == nil {
		_, err = backend.Commit(t.Context(), kv.Txn{Guard: "guard", Version: guard.Version, Ops: []kv.Op{{Key: "guard", Value: []byte{1}}, op}})
	}
	return err
}

// fill writes until etcd raises its alarm.
func fill(t *testing.T, backend kv.Backend, key func(int) string) {
	t.Helper()
	for i := range 200 {
		if err := swap(t, backend, kv.Op{Key: key(i), Value: make([]byte, 1<<20)}); errors.Is(err, kv.ErrNoSpace) {
			return
		} else if err != nil {
			t.Log(err)
		}
	}
	t.Fatal("etcd never ran out of space")
}

func awaitWrites(t *testing.T, backend kv.Backend, op kv.Op) {
	t.Helper()
	testenv.Eventually(t, "the store takes leases and writes", func() error {
		_, err := backend.Hold(t.Context(), "lease", []byte{1})
		if err = errors.Join(err, swap(t, backend, op)); err == nil && backend.Space().Exhausted {
			err = errors.New("it still says that it is exhausted")
		}
		return err
	})
}

func TestEmbeddedEtcdStaysInsideItsQuotaAndComesBackFromIt(t *testing.T) {
	t.Parallel()
	config := etcdkv.Config{Dir: t.TempDir(), Name: "m1", Address: "localhost:2380", Quota: smallQuota, Log: slog.New(slog.DiscardHandler)}
	member := must(etcdkv.Start(t.Context(), config))
	defer func() { member.Close() }()
	// Twice the quota, well within the minute for which history is kept.
	for i := range 128 {
		if err := swap(t, member, kv.Op{Key: "one", Value: make([]byte, 512<<10)}); err != nil {
			t.Fatalf("write %d: %v", i, err)
		}
	}

	fill(t, member, func(i int) string { return fmt.Sprint("records/", i) })
	member.Close()
	// Now the records alone are past the quota, so no defragmentation helps.
	config.Quota /= 2
	member = must(etcdkv.Start(t.Context(), config))
	if err := swap(t, member, kv.Op{Key: "records/0", Delete: true}); err != nil {
		t.Fatalf("a store that starts full takes no deletion: %v", err)
	}
	must(0, member.DeletePrefix(t.Context(), "records/"))
	awaitWrites(t, member, kv.Op{Key: "one", Value: []byte{1}})
	testenv.Eventually(t, "the room is free again", func() error {
		if space := member.Space(); space.InUse > space.Quota/4 {
			return fmt.Errorf("it is %+v", space)
		}
		return nil
	})
}

func TestExternalEtcdThatIsFullOfLogIsMadeToTakeWritesAgain(t *testing.T) {
	t.Parallel()
	remote := kvtest.New(t, kvtest.OldEtcd, kvtest.Loopback(1), "--quota-backend-bytes", fmt.Sprint(smallQuota)).Start().Remote("site")
	remote.Quota = smallQuota
	backend := await(t, dial(t, remote)).(*etcdkv.Backend)
	must(0, swap(t, backend, kv.Op{Key: "records/kept", Value: []byte("kept")}))
	fill(t, backend, func(i int) string { return fmt.Sprint(kv.Expendable, i) })
	if err := swap(t, backend, kv.Op{Key: "one", Value: []byte{1}}); !errors.Is(err, kv.ErrNoSpace) {
		t.Fatalf("a manager that may not compact got %v", err)
	}
	go backend.KeepCompacted(time.Hour, slog.New(slog.DiscardHandler))
	awaitWrites(t, backend, kv.Op{Key: "one", Value: []byte{1}})
	if kept := must(backend.Get(t.Context(), "records/kept")); string(kept.Value) != "kept" {
		t.Errorf("the record is now %q", kept.Value)
	}
}
