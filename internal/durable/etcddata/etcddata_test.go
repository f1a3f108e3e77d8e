package etcddata

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/etcd/server/v3/storage/wal/walpb"
	"go.uber.org/zap"

	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/etcdkv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run starts a real member, has it write some keys, and stops it.
func run(t *testing.T, dir string, keys ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	member, err := etcdkv.Embed(ctx, dir)
	must(t, err)
	for _, key := range keys {
		_, err := member.Commit(ctx, kv.Txn{Guard: key, Ops: []kv.Op{{Key: key, Value: []byte("x")}}})
		must(t, err)
	}
	must(t, member.Close())
}

// emptyLog leaves the log as etcd makes it, before its first entry.
func emptyLog(t *testing.T, dir string) {
	t.Helper()
	path := filepath.Join(dir, "member", "wal")
	old, err := wal.OpenForRead(zap.NewNop(), path, &walpb.Snapshot{})
	must(t, err)
	metadata, _, _, err := old.ReadAll()
	must(t, err)
	_ = old.Close()
	must(t, os.RemoveAll(path))
	fresh, err := wal.Create(zap.NewNop(), path, metadata)
	must(t, err)
	must(t, fresh.Close())
}

func TestOnlyAMemberThatPromisedNothingIsDiscarded(t *testing.T) {
	for name, c := range map[string]struct {
		keys             []string
		emptyLog, isKept bool
	}{
		"a first start that was cut off": {emptyLog: true},
		"a member that has voted":        {isKept: true},
		"a member with keys":             {keys: []string{"a"}, isKept: true},
		"keys beside an emptied log":     {keys: []string{"a"}, emptyLog: true, isKept: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			must(t, DiscardUnfinished(dir))
			if run(t, dir, c.keys...); c.emptyLog {
				emptyLog(t, dir)
			}
			must(t, DiscardUnfinished(dir))
			if kept := etcdkv.HasData(dir); kept != c.isKept {
				t.Fatalf("kept is %t", kept)
			}
			if !c.isKept {
				run(t, dir, "a")
			}
		})
	}
}

func TestAFirstStartThatLeftTheDatabaseWithoutBucketsIsDiscarded(t *testing.T) {
	dir := t.TempDir()
	run(t, dir)
	emptyLog(t, dir)
	path := filepath.Join(dir, "member", "snap", "db")
	must(t, os.Remove(path))
	db, err := bbolt.Open(path, 0o600, nil)
	must(t, err)
	must(t, db.Close())

	must(t, etcdkv.Check(dir))
	must(t, DiscardUnfinished(dir))
	run(t, dir, "a")
}
