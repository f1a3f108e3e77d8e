package filestore

import (
	"context"
	"errors"
	"time"

	"github.com/muster/muster/internal/manager/filestore/atrest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// unusedGrace spares the files of a `release add` or an `image add` that is still under way.
const unusedGrace = 6 * time.Hour

// Stock obtains a Release's or an Image's file, or an agent's binary, if a record still names it.
func (d *Store) Stock(ctx context.Context, digest string) error {
	view, err := d.records.Sync(ctx)
	if err != nil || !wantedFiles(view)[digest] {
		return err
	}
	return d.Obtain(ctx, digest)
}

// Unencrypted returns the snapshots' files that lie here in plain. One may come by hand, from an older manager's directory.
func (d *Store) Unencrypted(view store.View) (digests []string) {
	for digest := range wantedFiles(view) {
		if atrest.KeysToWrite(view, digest) != nil && d.Dir.Has(digest) {
			digests = append(digests, digest)
		}
	}
	return digests
}

// Prune removes the files that the store owns and needs no more.
func (d *Store) Prune(ctx context.Context) error {
	// A file is entered in the ledger after the record that names it, so the ledger is read before the records.
	owned := digestsIn(d.ledger(d.records.Snapshot()))
	view, err := d.records.Sync(ctx)
	if err != nil {
		return err
	}
	wanted := wantedFiles(view)
	for _, digest := range owned {
		if !wanted[digest] {
			err = errors.Join(err, d.discard(view, digest, unusedGrace))
		}
	}
	return err
}

func wantedFiles(view store.View) map[string]bool {
	wanted := map[string]bool{}
	for snapshot := range record.Snapshots.All(view) {
		wanted[snapshot.Status.Digest] = true
	}
	for release := range record.Releases.All(view) {
		for _, file := range release.Spec.Files {
			wanted[file.Digest] = true
		}
	}
	for image := range record.Images.All(view) {
		for digest := range image.Files() {
			wanted[digest] = true
		}
	}
	for _, digest := range AgentBinaries(record.AgentUpgrades.Get(view, record.SiteName)) {
		wanted[digest] = true
	}
	return wanted
}

// KeepSnapshot obtains and encrypts a Snapshot's file. It removes a deleted Snapshot's at once, since that is a tenant's data.
// A file that no manager has is missing, and no error: a restored store may list Snapshots that are long gone.
func (d *Store) KeepSnapshot(ctx context.Context, digest string) (missing bool, err error) {
	view, err := d.records.Sync(ctx)
	if err != nil {
		return false, err
	}
	if !record.IsSnapshotFile(view, digest) {
		return false, d.discard(view, digest, 0)
	}
	return d.Obtain(ctx, digest) != nil, d.encrypt(ctx, digest)
}

// AgentBinaries returns the files that a record needs if it is an upgrade of the agents that is under way.
func AgentBinaries(object store.Object) (digests []string) {
	if upgrade, _ := object.(*record.AgentUpgrade); upgrade.IsActive() {
		for _, binary := range upgrade.Binaries {
			digests = append(digests, binary.Digest)
		}
	}
	return digests
}
