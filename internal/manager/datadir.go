package manager

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/backup"
)

// DataDir is a manager's directory, locked against a second manager.
type DataDir struct {
	path string
	io.Closer
	// KeyFile holds the encryption key. It may be set to a file outside the directory.
	KeyFile string
}

// OpenDataDir makes the directory if need be, and locks it.
func OpenDataDir(path string) (*DataDir, error) {
	lock, err := durable.Lock(path)
	if errors.Is(err, durable.ErrLocked) {
		return nil, fmt.Errorf("another manager is running on %s; stop it, or choose another --data-dir", path)
	}
	if err != nil {
		return nil, fmt.Errorf("the data directory: %w; choose one that this user may write with --data-dir", err)
	}
	d := &DataDir{path: path, Closer: lock, KeyFile: filepath.Join(path, KeyFileName)}
	durable.RemovePartial(string(d.files()))
	return d, nil
}

// Etcd returns the directory of the embedded etcd.
func (d *DataDir) Etcd() string { return filepath.Join(d.path, "etcd") }

// Kubeconfig returns the path of the administrator's kubeconfig.
func (d *DataDir) Kubeconfig() string { return filepath.Join(d.path, "admin.kubeconfig") }

func (d *DataDir) files() blob.Dir { return blob.Dir(filepath.Join(d.path, "files")) }

func (d *DataDir) writeKubeconfig(site *auth.Site, address string) error {
	kubeconfig, err := site.AdminKubeconfig("https://" + address)
	if err != nil {
		return err
	}
	return durable.Write(d.Kubeconfig(), kubeconfig, 0o600)
}

func (d *DataDir) backups() backup.Dir { return backup.Dir(filepath.Join(d.path, backup.DirName)) }
