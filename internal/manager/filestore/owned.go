package filestore

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/manager/filestore/atrest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// ledger has an empty file for each file that a store has named or was given. Only those are that store's to prune:
// that it knows nothing of any other says nothing about who needs it.
//
// Each site has its own, and so has each restore of a site, which knows nothing of the snapshots taken after its backup.
func (d *Store) ledger(view store.View) blob.Dir {
	owner := sha256.New()
	if site := record.Sites.Get(view, record.SiteName); site != nil {
		fmt.Fprintln(owner, site.FirstAuthority())
	}
	if restore := record.Restores.Get(view, record.SiteName); restore != nil && restore.Epoch > 0 {
		fmt.Fprintln(owner, restore.Epoch, restore.CreationTimestamp.Unix())
	}
	return blob.Dir(fmt.Sprintf("%s.owners/%.8x", d.Dir, owner.Sum(nil)))
}

// Own enters a file in the store's ledger. If that fails, the file is merely never pruned.
func (d *Store) Own(view store.View, digest string) {
	ledger := d.ledger(view)
	if path, err := ledger.Path(digest); err == nil && !ledger.Has(digest) && os.MkdirAll(string(ledger), 0o700) == nil {
		_ = os.WriteFile(path, nil, 0o600)
	}
}

// discard removes a file if it is the store's, and has not been written for so long.
func (d *Store) discard(view store.View, digest string, age time.Duration) error {
	ledger := d.ledger(view)
	if !ledger.Has(digest) {
		return nil
	}
	path, _ := d.Dir.Path(digest)
	for _, form := range []string{path, path + atrest.Suffix} {
		if info, err := os.Stat(form); err == nil && age > 0 && time.Since(info.ModTime()) < age {
			return nil
		}
	}
	if err := atrest.Remove(d.Dir, digest); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(string(ledger), filepath.Base(path)))
}

// Strays returns the digests of the files that the store neither needs nor owns. They are never pruned.
func (d *Store) Strays() []string {
	view := d.records.Snapshot()
	wanted, ledger := wantedFiles(view), d.ledger(view)
	return slices.DeleteFunc(digestsIn(d.Dir), func(digest string) bool { return wanted[digest] || ledger.Has(digest) })
}

func digestsIn(dir blob.Dir) (digests []string) {
	entries, _ := os.ReadDir(string(dir))
	for _, entry := range entries {
		if digest := "sha256:" + strings.TrimSuffix(entry.Name(), atrest.Suffix); api.IsDigest(digest) {
			digests = append(digests, digest)
		}
	}
	return slices.Compact(digests)
}
