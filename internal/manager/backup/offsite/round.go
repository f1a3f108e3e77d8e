package offsite

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/filestore/atrest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// round brings a destination up to date once.
type round struct {
	*Sender
	to     *Destination
	spec   api.SiteBackup
	series backup.Series

	// backups and files are what the destination has of the series.
	backups backup.Entries
	files   map[string]bool
	// missing are the owners of the files that the newest backup names, and that no manager has whole.
	missing []string
}

func (r *round) run(ctx context.Context) (err error) {
	if r.files, err = r.to.DigestsOf(ctx, r.series); err != nil {
		return err
	}
	if r.backups, err = r.to.BackupsOf(ctx, r.series); err != nil {
		return err
	}
	all, err := r.Backups.List()
	if err != nil {
		return err
	}
	// No backup that has been listed is under a later key than these.
	if _, err := r.Store.Sync(ctx); err != nil {
		return err
	}
	r.to.key = r.Store.Keys()
	local := all.Of(r.series, time.Now())
	if len(local) == 0 {
		return nil
	}
	// Older ones are not caught up on after an outage: the snapshots that they name are gone.
	scheduled, newest := local.Scheduled().Newest(), local.Newest()
	var failed error
	if scheduled.Scheduled && scheduled != newest && !r.has(scheduled) {
		failed = r.copy(ctx, scheduled)
	}
	if err := cmp.Or(r.copy(ctx, newest), failed); err != nil || len(r.missing) > 0 {
		// While anything fails to arrive, what did arrive earlier may be the only copy.
		return err
	}
	return r.prune(ctx)
}

// has counts another manager's scheduled backup of the same interval, or each new leader would push an older one out.
func (r *round) has(entry backup.Entry) bool {
	there := r.backups.Of(r.series, time.Now())
	return slices.Contains(there, entry) || entry.Scheduled && there.Covers(entry.Taken, r.spec.Interval())
}

// copy sends a backup even if one of its files could not be sent, since the keys in it matter more than any one snapshot.
func (r *round) copy(ctx context.Context, entry backup.Entry) error {
	file, err := os.ReadFile(r.Backups.Path(entry))
	if err != nil {
		return err
	}
	view, err := r.recordsIn(file)
	if err != nil {
		return fmt.Errorf("%s: %w", r.Backups.Path(entry), err)
	}
	named := FilesOf(view)
	digests := slices.Sorted(maps.Keys(named))
	var failed error
	var absent []string
	failures := 0
	for _, digest := range digests {
		if failures == mostFailures {
			continue
		}
		switch err := r.copyFile(ctx, view, digest); {
		case err == nil:
			r.files[digest] = true
		case errors.Is(err, errNotHere), errors.Is(err, blob.ErrMismatch):
			absent = append(absent, digest)
		default:
			failures++
			failed = cmp.Or(failed, fmt.Errorf("sending a file of %s: %w", named[digest], err))
		}
	}
	// A file that has gone with its record since the backup was taken is not missed.
	current := FilesOf(r.Store.Snapshot())
	r.missing = nil
	for _, digest := range absent {
		if owner := current[digest]; owner != "" && !slices.Contains(r.missing, owner) {
			r.missing = append(r.missing, owner)
		}
	}
	if r.has(entry) {
		return failed
	}
	if err := r.to.sendBackup(ctx, entry, file, digests); err != nil {
		return cmp.Or(failed, fmt.Errorf("sending a backup: %w", err))
	}
	r.backups = append(r.backups, entry)
	r.backups.Sort()
	return failed
}

// copyFile also sends a file again that is there under an earlier key.
func (r *round) copyFile(ctx context.Context, view store.View, digest string) (err error) {
	place, key := r.placeOf(digest), r.to.key.ID()
	due := !r.files[digest]
	if known, _ := r.keyOf.Load(place); !due && known != key && record.SiteKeys.Get(view, record.SiteName) != nil {
		if due, err = r.to.isUnderEarlierKey(ctx, r.series, digest); err != nil {
			return err
		}
	} else if !due {
		return nil
	}
	if due {
		// Without the file the next step fails, and says so.
		_ = r.Obtain(ctx, digest)
		err = r.to.sendFile(ctx, r.series, digest, r.Files, atrest.KeysOf(view, digest))
	}
	if r.files[digest] && (errors.Is(err, errNotHere) || errors.Is(err, blob.ErrMismatch)) {
		// The destination has the last copy.
		if failure := r.to.resend(ctx, r.series, digest); !isUnreadable(failure) {
			err = failure
		}
	}
	if err == nil {
		r.keyOf.Store(place, key)
	}
	return err
}

func (r *round) placeOf(digest string) string { return r.spec.To + " " + fileName(r.series, digest) }

// mostFailures is how many files may fail before a round tries no more.
const mostFailures = 3

func (r *round) recordsIn(file []byte) (*store.Snapshot, error) {
	saved, err := backup.Read(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	return saved.Open(r.to.key)
}

// prune is safe beside another manager's round, as when this one was paused past its term. The files were listed first,
// so whatever the other has sent for a backup is named by a backup listed here, or by the store, or is not among them.
func (r *round) prune(ctx context.Context) error {
	there, err := r.to.BackupsOf(ctx, r.series)
	if err != nil {
		return err
	}
	view, err := r.Store.Sync(ctx)
	if err != nil {
		return err
	}
	if record.SiteBackup(view).To != r.spec.To {
		return nil
	}
	surplus := there.Of(r.series, time.Now()).Surplus(record.SiteBackup(view).Kept())
	for _, entry := range surplus {
		if err := r.to.remove(ctx, backupName(entry)); err != nil {
			return fmt.Errorf("the copy arrived, but an old backup cannot be removed: %w", err)
		}
	}
	unused := maps.Clone(r.files)
	for digest := range FilesOf(view) {
		delete(unused, digest)
	}
	// The newest are the likeliest to name a file, and the reading ends once every file is accounted for.
	for _, entry := range slices.Backward(there) {
		if len(unused) == 0 || slices.Contains(surplus, entry) {
			continue
		}
		named, err := r.to.Named(ctx, entry)
		if err != nil {
			return fmt.Errorf("the copy arrived, but no file is removed while %s cannot be read: %w", backupName(entry)+suffix, err)
		}
		for _, digest := range named {
			delete(unused, digest)
		}
	}
	for digest := range unused {
		r.keyOf.Delete(r.placeOf(digest))
		if err := r.to.remove(ctx, fileName(r.series, digest)); err != nil {
			return fmt.Errorf("the copy arrived, but an old file cannot be removed: %w", err)
		}
	}
	return nil
}
