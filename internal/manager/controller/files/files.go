// Package files has every manager copy the files that it lacks, and prune those that its store owns and needs no more.
package files

import (
	"context"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/filestore"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

const (
	// A key is a release file's digest, surveyKey, pruneKey, or snapshotKey and a digest.
	surveyKey   = "survey"
	pruneKey    = "prune"
	snapshotKey = "snapshot "
)

// Reconciler keeps one manager's files.
type Reconciler struct {
	Store *store.Store
	Files *filestore.Store
}

// Notice implements controller.Reconciler. Every manager copies the files of Releases that it lacks, and prunes those
// that the store owns and needs no more.
func (r *Reconciler) Notice(view *store.Snapshot, change store.Change, queue controller.Queue) {
	if _, release, _ := record.Releases.Changed(change); release != nil {
		for _, file := range release.Spec.Files {
			r.Files.Own(view, file.Digest)
			queue.Add(file.Digest)
		}
	}
	for _, digest := range filestore.AgentBinaries(change.After) {
		r.Files.Own(view, digest)
		queue.Add(digest)
	}
	if snapshot, ok := change.Object().(*api.Snapshot); ok {
		if change.After != nil {
			r.Files.Own(view, snapshot.Status.Digest)
		}
		queue.Add(snapshotKey + snapshot.Status.Digest)
	}
	if change.Kind == record.Sites.Kind {
		queue.Add(surveyKey)
	}
}

// Reconcile implements controller.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, key string, queue controller.Queue) error {
	switch digest, isSnapshot := strings.CutPrefix(key, snapshotKey); {
	case isSnapshot:
		missing, err := r.Files.KeepSnapshot(ctx, digest)
		if missing {
			queue.AddAfter(key, 10*time.Minute)
		}
		return err
	case key == surveyKey:
		queue.AddAfter(surveyKey, time.Hour)
		queue.Add(pruneKey)
		for _, digest := range r.Files.Unencrypted(r.Store.Snapshot()) {
			queue.Add(snapshotKey + digest)
		}
		return nil
	case key == pruneKey && record.Frozen(r.Store.Snapshot()):
		return nil
	case key == pruneKey:
		return r.Files.Prune(ctx)
	}
	return r.Files.Stock(ctx, key)
}
