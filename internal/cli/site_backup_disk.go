package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/etcdkv"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
)

// diskSource is a stopped manager's own copy of the embedded store.
type diskSource struct{ dataDir, keyFile string }

func (s diskSource) open(ctx context.Context) (io.ReadCloser, error) {
	if _, err := os.Stat(s.dataDir); err != nil {
		return nil, fmt.Errorf("%w; give --data-dir as `muster server` has it", err)
	}
	dir, err := manager.OpenDataDir(s.dataDir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	dir.KeyFile = cmp.Or(s.keyFile, dir.KeyFile)
	file, err := backUpDisk(ctx, dir)
	if errors.Is(err, kv.ErrDamaged) {
		err = fmt.Errorf("%w. Use another manager's disk, or an earlier backup", err)
	}
	return io.NopCloser(bytes.NewReader(file)), err
}

// backUpDisk returns a backup that is known to open with the directory's key.
func backUpDisk(ctx context.Context, dir *manager.DataDir) ([]byte, error) {
	if _, err := os.Stat(dir.Etcd()); err != nil {
		return nil, fmt.Errorf("there is no embedded store: %w. An external one is backed up through a running manager, without --data-dir", err)
	}
	key, err := manager.ReadKey(dir.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("%w; name it with --encryption-key-file", err)
	}
	entries, err := etcdkv.Salvage(dir.Etcd())
	if err != nil {
		return nil, err
	}
	copied := memkv.New()
	for _, entry := range entries {
		if _, err := copied.Commit(ctx, kv.Txn{Guard: entry.Key, Ops: []kv.Op{{Key: entry.Key, Value: entry.Value}}}); err != nil {
			return nil, err
		}
	}
	file, err := backup.Take(ctx, copied, key)
	if err != nil {
		return nil, err
	}
	saved, err := backup.Read(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	view, err := saved.Open(key)
	if err == nil && record.Sites.Get(view, record.SiteName) == nil {
		err = fmt.Errorf("%s holds no site: its manager never caught up with the others. Use another manager's disk", dir.Etcd())
	}
	return file, err
}
