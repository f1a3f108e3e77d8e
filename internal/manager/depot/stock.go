package depot

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/atrest"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

const (
	// unusedGrace spares the files of a `release add` that is still under way.
	unusedGrace = 6 * time.Hour
	// A key is a release file's digest, pruneKey, or snapshotKey and a digest.
	pruneKey    = "prune"
	snapshotKey = "snapshot "
)

// Notice implements controller.Reconciler. Every manager copies the files of Releases that it lacks, and prunes those
// that the store owns and needs no more.
func (d *Depot) Notice(view *store.Snapshot, change store.Change, queue controller.Queue) {
	if _, release, _ := record.Releases.Changed(change); release != nil {
		for _, file := range release.Spec.Files {
			d.own(view, file.Digest)
			queue.Add(file.Digest)
		}
	}
	for _, digest := range agentBinaries(change.After) {
		d.own(view, digest)
		queue.Add(digest)
	}
	if snapshot, ok := change.Object().(*api.Snapshot); ok {
		if change.After != nil {
			d.own(view, snapshot.Status.Digest)
		}
		queue.Add(snapshotKey + snapshot.Status.Digest)
	}
	if change.Kind == record.Sites.Kind {
		queue.Add(pruneKey)
	}
}

// Reconcile implements controller.Reconciler.
func (d *Depot) Reconcile(ctx context.Context, key string, queue controller.Queue) error {
	// A file is entered in the ledger after the record that names it, so the ledger is read before the records.
	var owned []string
	if key == pruneKey {
		owned = digestsIn(d.ledger(d.records.Snapshot()))
	}
	view, err := d.records.Sync(ctx)
	if err != nil {
		return err
	}
	if digest, ok := strings.CutPrefix(key, snapshotKey); ok {
		return d.keepSnapshot(ctx, view, digest, queue)
	}
	wanted := wantedFiles(view)
	switch {
	case key == pruneKey:
		queue.AddAfter(pruneKey, time.Hour)
		// A plain file may also come by hand, from an older manager's directory.
		for digest := range wanted {
			if atrest.KeysToWrite(view, digest) != nil && d.Dir.Has(digest) {
				queue.Add(snapshotKey + digest)
			}
		}
		if record.Frozen(view) {
			return nil
		}
		for _, digest := range owned {
			if !wanted[digest] {
				err = errors.Join(err, d.discard(view, digest, unusedGrace))
			}
		}
		return err
	case wanted[key]:
		return d.Obtain(ctx, key)
	}
	return nil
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
	for _, digest := range agentBinaries(record.AgentUpgrades.Get(view, record.SiteName)) {
		wanted[digest] = true
	}
	return wanted
}

// keepSnapshot removes a deleted Snapshot's file at once, since it is a tenant's data. A file that no manager has
// is no error: a restored store may list Snapshots that are long gone.
func (d *Depot) keepSnapshot(ctx context.Context, view store.View, digest string, queue controller.Queue) error {
	if !record.IsSnapshotFile(view, digest) {
		return d.discard(view, digest, 0)
	}
	if d.Obtain(ctx, digest) != nil {
		queue.AddAfter(snapshotKey+digest, 10*time.Minute)
	}
	return d.encrypt(ctx, digest)
}

// agentBinaries returns the files that a record needs if it is an upgrade of the agents that is under way.
func agentBinaries(object store.Object) (digests []string) {
	if upgrade, _ := object.(*record.AgentUpgrade); upgrade.IsActive() {
		for _, binary := range upgrade.Binaries {
			digests = append(digests, binary.Digest)
		}
	}
	return digests
}
