package manager

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster/muster/internal/atomicfile"
	"github.com/muster/muster/internal/blob"
	"github.com/muster/muster/internal/dirlock"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/store"
)

// DataDir is a manager's directory, locked against a second manager.
type DataDir struct {
	path string
	io.Closer
}

// OpenDataDir makes the directory if need be, and locks it.
func OpenDataDir(path string) (*DataDir, error) {
	lock, err := dirlock.Lock(path)
	if errors.Is(err, dirlock.ErrLocked) {
		return nil, fmt.Errorf("another manager is running on %s; stop it, or choose another --data-dir", path)
	}
	if err != nil {
		return nil, fmt.Errorf("the data directory: %w; choose one that this user may write with --data-dir", err)
	}
	d := &DataDir{path: path, Closer: lock}
	atomicfile.RemovePartial(string(d.files()))
	return d, nil
}

// Etcd returns the directory of the embedded etcd.
func (d *DataDir) Etcd() string { return filepath.Join(d.path, "etcd") }

// Kubeconfig returns the path of the administrator's kubeconfig.
func (d *DataDir) Kubeconfig() string { return filepath.Join(d.path, "admin.kubeconfig") }

func (d *DataDir) files() blob.Dir { return blob.Dir(filepath.Join(d.path, "files")) }

// openStore opens the store under the directory's encryption key. A key is made only for a store that is empty.
func (d *DataDir) openStore(ctx context.Context, backend kv.Backend, options store.Options) (*store.Store, error) {
	path := filepath.Join(d.path, "encryption.key")
	encoded, err := os.ReadFile(path)
	isNew := errors.Is(err, fs.ErrNotExist)
	if isNew {
		options.Key = make([]byte, store.KeySize)
		_, err = rand.Read(options.Key)
	} else if err == nil {
		options.Key, err = base64.StdEncoding.DecodeString(strings.TrimSpace(string(encoded)))
	}
	if err != nil {
		return nil, fmt.Errorf("the encryption key %s: %w", path, err)
	}
	records, err := store.Open(ctx, backend, options)
	if errors.Is(err, store.ErrWrongKey) {
		return nil, fmt.Errorf("%w; put the site's key back at %s", err, path)
	}
	if err != nil || !isNew {
		return records, err
	}
	if err := atomicfile.Write(path, []byte(base64.StdEncoding.EncodeToString(options.Key)+"\n"), 0o600); err != nil {
		records.Close()
		return nil, err
	}
	return records, nil
}

func (d *DataDir) writeKubeconfig(site *auth.Site, address string) error {
	kubeconfig, err := site.AdminKubeconfig("https://" + address)
	if err != nil {
		return err
	}
	return atomicfile.Write(d.Kubeconfig(), kubeconfig, 0o600)
}
