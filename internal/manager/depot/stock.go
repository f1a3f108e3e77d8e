package depot

import (
	"context"
	"time"

	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

const (
	// unusedGrace spares the files of a `release add` that is still under way.
	unusedGrace = 6 * time.Hour
	// pruneKey is the one key that is not a digest.
	pruneKey = "prune"
)

// Notice implements controller.Reconciler. Every manager copies the files of Releases that it lacks, and prunes the rest.
func (d *Depot) Notice(_ *store.Snapshot, change store.Change, queue controller.Queue) {
	if _, release, _ := record.Releases.Changed(change); release != nil {
		for _, file := range release.Spec.Files {
			queue.Add(file.Digest)
		}
	}
	for _, digest := range agentBinaries(change.After) {
		queue.Add(digest)
	}
	if change.Kind == record.Sites.Kind {
		queue.Add(pruneKey)
	}
}

// Reconcile implements controller.Reconciler.
func (d *Depot) Reconcile(ctx context.Context, key string, queue controller.Queue) error {
	view, err := d.records.Sync(ctx)
	if err != nil {
		return err
	}
	wanted := map[string]bool{}
	for release := range record.Releases.All(view) {
		for _, file := range release.Spec.Files {
			wanted[file.Digest] = true
		}
	}
	for _, digest := range agentBinaries(record.AgentUpgrades.Get(view, record.SiteName)) {
		wanted[digest] = true
	}
	switch {
	case key == pruneKey:
		queue.AddAfter(pruneKey, time.Hour)
		if record.Frozen(view) {
			return nil
		}
		return d.Dir.Prune(wanted, unusedGrace)
	case wanted[key]:
		return d.Obtain(ctx, key)
	}
	return nil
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
