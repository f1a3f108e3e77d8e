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
	// A key is the digest of a Release's or an Image's file, surveyKey, pruneKey, or snapshotKey and a digest.
	surveyKey   = "survey"
	pruneKey    = "prune"
	snapshotKey = "snapshot "
)

// Reconciler keeps one manager's files.
type Reconciler struct {
	Store *store.Store
	Files *filestore.Store
}

// Declare implements controller.Reconciler.
func (r *Reconciler) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "files", Workers: 2,
		Reads: []controller.Input{
			controller.On(record.Releases, func(c controller.Change[*api.Release]) {
				if !c.Deleted {
					for _, file := range c.After.Spec.Files {
						r.want(c.View, file.Digest, c)
					}
				}
			}),
			controller.On(record.Images, func(c controller.Change[*api.Image]) {
				if !c.Deleted {
					for digest := range c.After.Files() {
						r.want(c.View, digest, c)
					}
				}
			}),
			controller.On(record.AgentUpgrades, func(c controller.Change[*record.AgentUpgrade]) {
				for _, digest := range filestore.AgentBinaries(c.After) {
					r.want(c.View, digest, c)
				}
			}),
			controller.On(record.Snapshots, func(c controller.Change[*api.Snapshot]) {
				if !c.Deleted {
					r.Files.Own(c.View, c.After.Status.Digest)
				}
				c.Add(snapshotKey + c.Object.Status.Digest)
			}),
			controller.Wakes(surveyKey, record.Sites.Kind),
			controller.Consults(record.SnapshotKeys.Kind),
		},
		Held: func(view store.View, key string) bool { return key == pruneKey && record.Frozen(view) },
	}
}

func (r *Reconciler) want(view store.View, digest string, queue controller.Queue) {
	r.Files.Own(view, digest)
	queue.Add(digest)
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
	case key == pruneKey:
		return r.Files.Prune(ctx)
	}
	return r.Files.Stock(ctx, key)
}
