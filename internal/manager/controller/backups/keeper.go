// Package backups keeps the site's backups: on every manager's disk and, from the leader, at the destination.
package backups

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

const (
	// gather lets a burst of changes cost one extra backup.
	gather = 2 * time.Second
	// After an extra backup or a failure a manager rests for restFactor times as long as that took, and for leastRest at the least.
	leastRest  = 10 * time.Second
	restFactor = 100
	mostRest   = 5 * time.Minute
)

// Keeper keeps backups on one manager's disk: on the schedule, and soon after a change that only the store remembers.
// It owns that manager's BackupFailure.
type Keeper struct {
	Manager string
	Store   *store.Store
	Backend kv.Backend
	Dir     backup.Dir
	// Taken, if set, is called after each backup.
	Taken func()
	Log   *slog.Logger

	// wanted is the revision of the last change that should not wait for the schedule.
	wanted    atomic.Uint64
	restUntil time.Time
	failure   error
}

// Declare implements controller.Reconciler. A frozen site may be a rehearsal, or the wrong backup, so nothing of it may pass for the newest.
func (k *Keeper) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "backups",
		Reads: []controller.Input{
			controller.Wakes(record.SiteName, record.Sites.Kind),
			controller.On(record.SiteConfigs, func(c controller.Change[*api.SiteConfig]) {
				if c.Deleted {
					c.Add(record.SiteName)
				}
			}),
			controller.Input{Notice: k.want, Kinds: []*store.Kind{
				record.Authorities.Kind, record.SnapshotKeys.Kind, record.Releases.Kind, record.SiteKeys.Kind, record.Sites.Kind, record.Identities.Kind, record.SiteConfigs.Kind,
			}}.When(isUrgent),
		},
		Owns: []*store.Kind{record.BackupFailures.Kind},
	}
}

func (k *Keeper) want(_ *store.Snapshot, change store.Change, queue controller.Queue) {
	revision, _ := strconv.ParseUint(change.After.GetResourceVersion(), 10, 64)
	k.wanted.Store(max(k.wanted.Load(), revision))
	queue.AddAfter(record.SiteName, gather)
}

func isUrgent(_ store.View, change store.Change) bool {
	switch after := change.After.(type) {
	case *record.ClusterAuthorities, *record.DataKeys, *api.Release:
		// A snapshot is of no use without its DataKeys.
		return true
	case *record.SiteKey:
		before, _ := change.Before.(*record.SiteKey)
		return after.Resealed > 0 && (before == nil || before.Resealed != after.Resealed)
	case *record.Site:
		return change.Before != nil || after.Rotation != nil
	case *record.Identity:
		// A host proves a renewal to a restored store by itself.
		before, _ := change.Before.(*record.Identity)
		return before == nil || before.Key == after.Key || after.Serial.Renewals == 0
	case *api.SiteConfig:
		return change.Before == nil || change.Before.GetUID() != after.UID || change.Before.GetGeneration() != after.Generation
	}
	return false
}

// Reconcile implements controller.Reconciler.
func (k *Keeper) Reconcile(ctx context.Context, key string, queue controller.Queue) error {
	view := k.Store.Snapshot()
	spec, now := record.SiteBackup(view), time.Now()
	queue.AddAfter(key, now.Truncate(spec.Interval()).Add(spec.Interval()).Sub(now))
	all, unreadable := k.Dir.List()
	own := all.Of(backup.SeriesOf(view), now)
	scheduled := !own.Covers(now, spec.Interval())
	// The first backup under a new encryption key does not rest either: the replacement waits for it.
	siteKey := record.SiteKeys.Get(view, record.SiteName)
	due := scheduled || siteKey != nil && own.Newest().Revision < siteKey.Resealed
	switch {
	case !due && own.Newest().Revision >= k.wanted.Load():
		k.failure = nil
	case now.Before(k.restUntil) && (!due || k.failure != nil):
		queue.AddAfter(key, k.restUntil.Sub(now))
	default:
		if k.failure = unreadable; k.failure == nil {
			k.failure = k.take(ctx, scheduled)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if k.failure != nil || !scheduled {
			k.restUntil = time.Now().Add(min(max(leastRest, restFactor*time.Since(now)), mostRest))
		}
		if k.failure != nil {
			k.Log.Warn("cannot keep a backup of the site; trying again", "error", k.failure)
			queue.AddAfter(key, time.Until(k.restUntil))
		} else if k.Taken != nil {
			k.Taken()
		}
	}
	return errors.Join(k.prune(view), k.report(ctx))
}

// take refuses a damaged store, so that its backups never push out the good ones. Checksums tell that; without them every record is decoded.
func (k *Keeper) take(ctx context.Context, scheduled bool) error {
	keys := k.Store.Keys()
	b, err := backup.Export(ctx, k.Backend, keys)
	if err != nil {
		return err
	}
	checked := b.Image
	if checked.Format > 1 {
		checked.Records = maps.Clone(checked.Records)
		maps.DeleteFunc(checked.Records, func(path string, _ []byte) bool {
			return !strings.HasPrefix(path, record.Sites.Name+"/") && !strings.HasPrefix(path, record.Restores.Name+"/")
		})
	}
	view, err := checked.Open(store.Options{Kinds: record.Kinds(), Key: keys})
	if err != nil {
		return fmt.Errorf("the store cannot be read back: %w", err)
	}
	series := backup.SeriesOf(view)
	file, err := b.Encode(keys)
	if err != nil {
		return err
	}
	if err := durable.MkdirAll(string(k.Dir), 0o700); err != nil {
		return err
	}
	durable.RemovePartial(string(k.Dir))
	return durable.Write(k.Dir.Path(backup.Entry{Taken: b.Taken, Scheduled: scheduled, Revision: b.Image.Revision, Series: series}), file, 0o600)
}

func (k *Keeper) prune(view store.View) (err error) {
	// A directory that cannot be listed has failed the backup already.
	all, _ := k.Dir.List()
	for _, entry := range all.Of(backup.SeriesOf(view), time.Now()).Surplus(record.SiteBackup(view).Kept()) {
		err = errors.Join(err, os.Remove(k.Dir.Path(entry)))
	}
	return err
}

// report writes only when a failure begins or ends.
func (k *Keeper) report(ctx context.Context) error {
	if (record.BackupFailures.Get(k.Store.Snapshot(), k.Manager) != nil) == (k.failure != nil) {
		return nil
	}
	failure := k.failure
	return k.Store.Update(ctx, func(tx *store.Tx) error {
		if failure == nil {
			record.BackupFailures.Delete(tx, k.Manager)
		} else if record.AwaitsFormat(tx, 2) == nil {
			return record.BackupFailures.Put(tx, &record.BackupFailure{
				ObjectMeta: metav1.ObjectMeta{Name: k.Manager, CreationTimestamp: metav1.Now()}, Cause: fmt.Sprintf("%.500v", failure),
			})
		}
		return nil
	})
}
