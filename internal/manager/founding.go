package manager

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/membership"
	"github.com/muster/muster/internal/manager/store"
)

// ErrEarlierSite refuses to found a site in a directory that has served one.
var ErrEarlierSite = errors.New("the store is empty, but this manager has served a site, so it founds no new one")

// siteMarker is written once a manager has loaded a site. The other traces are all that an earlier Muster left.
const siteMarker = "site"

var tracesOfASite = []string{siteMarker, "admin.kubeconfig", "files/*", "backups/*", "audit/*", "etcd?*", "*.backup"}

// MayFound returns an ErrEarlierSite if the directory shows that there was a site. Its store is then lost, emptied or misnamed,
// and a new site in its place would turn every host away. An encryption key alone shows nothing: it may be the user's own.
func (d *DataDir) MayFound() error {
	var found []string
	for _, pattern := range tracesOfASite {
		if matches, _ := fs.Glob(os.DirFS(d.path), pattern); len(matches) > 0 {
			name, _, _ := strings.Cut(matches[0], "/")
			found = append(found, name)
		}
	}
	if len(found) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s holds %s.\n"+
		"  If the site's store is elsewhere: check --store.\n"+
		"  If its other managers are running on the embedded store: start this one with --join.\n"+
		"  If the store is lost: run `%s`, with this manager's --store flags if it has any.\n"+
		"  To found a new site: give an empty --data-dir",
		ErrEarlierSite, d.path, strings.Join(found, ", "), d.RestoreCommand())
}

// mayOpen refuses an empty store that was not always so.
func (d *DataDir) mayOpen(ctx context.Context, backend kv.Backend) error {
	// A manager takes its lease after the site's first commit. So a lease, and no records after that, means that they were lost.
	leases, err := backend.Keys(ctx, membership.LeasePrefix)
	if err != nil {
		return fmt.Errorf("reading the store: %w", err)
	}
	if empty, err := store.IsEmpty(ctx, backend); err != nil || !empty {
		return err
	}
	if err := d.MayFound(); err != nil || len(leases) == 0 {
		return err
	}
	return errors.New("the store has lost its records while other managers run on it, so this one founds no new site; stop them all, and run `" + d.RestoreCommand() + "`")
}

// RestoreCommand returns the command that restores the site from the newest backup in the directory, or from one that the user has.
func (d *DataDir) RestoreCommand() string {
	from := "BACKUP"
	if kept, _ := os.ReadDir(filepath.Join(d.path, "backups")); len(kept) > 0 {
		from = filepath.Join(d.path, "backups")
	}
	return fmt.Sprintf("muster restore %s %s", from, d.Flags())
}

// Flags returns the flags that lead a command to the directory and its key.
func (d *DataDir) Flags() string {
	if d.KeyFile == filepath.Join(d.path, KeyFileName) {
		return "--data-dir " + d.path
	}
	return fmt.Sprintf("--data-dir %s --encryption-key-file %s", d.path, d.KeyFile)
}

func (d *DataDir) markSite() error {
	const text = "This directory has served a site. While this file is here, a manager that finds its store empty does not found a new one.\n"
	return durable.Write(filepath.Join(d.path, siteMarker), []byte(text), 0o600)
}
