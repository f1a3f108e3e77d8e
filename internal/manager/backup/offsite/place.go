// Package offsite keeps encrypted copies of a site's backups, snapshots and Release files in S3 or a directory, and fetches them back.
//
// A destination has a directory for each backup.Series. It holds that series' backups, and under files/ all that they name.
// A backup is sent after its files, and a file stays for as long as a backup beside it names it.
package offsite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/keyring"
)

// place stores objects, whole or not at all, under names with slashes.
type place interface {
	put(ctx context.Context, name string, content io.Reader) error
	// get fails with fs.ErrNotExist for an object that is not there.
	get(ctx context.Context, name string) (io.ReadCloser, error)
	// list returns the last parts of the names of what is directly in a directory, which need not exist.
	list(ctx context.Context, dir string) ([]string, error)
	remove(ctx context.Context, name string) error
	close()
}

// Destination is spec.backup.to, opened with the site's encryption keys. It sends under the newest.
type Destination struct {
	place place
	key   keyring.Ring
}

// Open reaches nothing yet. The login is for S3.
func Open(spec api.SiteBackup, login Login, key keyring.Ring) (*Destination, error) {
	if dir := spec.Directory(); dir != "" {
		return &Destination{place: directory(dir), key: key}, nil
	}
	bucket, err := openBucket(spec, login)
	if err != nil {
		return nil, err
	}
	return &Destination{place: bucket, key: key}, nil
}

// Close drops the connections.
func (d *Destination) Close() { d.place.close() }

type directory string

func (d directory) path(name string) string {
	return filepath.Join(string(d), filepath.FromSlash(name))
}

// put makes the destination and not its parents, whose absence may mean that a filesystem is not mounted.
func (d directory) put(_ context.Context, name string, content io.Reader) error {
	if err := os.Mkdir(string(d), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w; mount or make it on every manager, and name it in the ReadWritePaths of muster-server.service", err)
	}
	durable.RemovePartial(filepath.Dir(d.path(name)))
	return durable.WriteFrom(d.path(name), 0o600, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
}

func (d directory) get(_ context.Context, name string) (io.ReadCloser, error) {
	return os.Open(d.path(name))
}

func (d directory) list(_ context.Context, dir string) (names []string, err error) {
	files, err := os.ReadDir(d.path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range files {
		names = append(names, file.Name())
	}
	return names, err
}

func (d directory) remove(_ context.Context, name string) error {
	if err := os.Remove(d.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (directory) close() {}
