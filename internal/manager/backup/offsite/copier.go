package offsite

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/blob"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// A Copier has two keys, and needs a worker for each, so that a copy which takes long is still reported as overdue.
const (
	// CopyKey is to be queued whenever this manager has taken a backup.
	CopyKey   = "copy"
	statusKey = "status"
)

const (
	firstRetry = 2 * time.Second
	lastRetry  = 2 * time.Minute
)

// Copier is the leader's: it sends that manager's backups to spec.backup.to. It owns the SiteConfig's status.
type Copier struct {
	Store   *store.Store
	Backups backup.Dir
	Files   blob.Dir
	// Obtain fetches a file that only other managers have.
	Obtain func(ctx context.Context, digest string) error
	Log    *slog.Logger

	last  atomic.Pointer[outcome]
	retry time.Duration
	// keyOf has the ID of the key that a file is known to be under, by its place and name.
	keyOf sync.Map
}

// outcome is how a round ended.
type outcome struct {
	to      string
	newest  backup.Entry
	missing []string
	err     error
}

// Notice implements controller.Reconciler.
func (c *Copier) Notice(view *store.Snapshot, change store.Change, queue controller.Queue) {
	switch change.Kind {
	case record.SiteConfigs.Kind:
		if before, after, _ := record.SiteConfigs.Changed(change); before == nil || after == nil || before.UID != after.UID || before.Generation != after.Generation {
			queue.Add(CopyKey)
		}
		queue.Add(statusKey)
	case record.Secrets.Kind:
		if ref := record.SiteBackup(view).Credentials; ref != nil && change.Key == store.Key(ref.Namespace, ref.Name) {
			queue.Add(CopyKey)
		}
	case record.Snapshots.Kind, record.Releases.Kind:
		if last := c.last.Load(); last != nil && len(last.missing) > 0 {
			queue.AddAfter(CopyKey, firstRetry)
		}
	case record.Restores.Kind, record.BackupFailures.Kind:
		queue.Add(statusKey)
	case record.Members.Kind:
		if record.MovesManagers(change) {
			queue.Add(statusKey)
		}
	}
}

// Reconcile implements controller.Reconciler.
func (c *Copier) Reconcile(ctx context.Context, key string, queue controller.Queue) error {
	if key == statusKey {
		return c.describe(ctx, queue)
	}
	view := c.Store.Snapshot()
	if record.SiteBackup(view).To == "" || record.Frozen(view) {
		return nil
	}
	// A filesystem that hangs heeds no context, and must not keep the manager from its next term.
	ended := make(chan *outcome, 1)
	go func() { ended <- c.copyOnce(ctx, view) }()
	var result *outcome
	select {
	case result = <-ended:
	case <-ctx.Done():
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(result.err, store.ErrFenced):
		return result.err
	case result.err != nil:
		c.Log.Warn("cannot copy the site's backup; trying again", "to", result.to, "error", result.err)
	}
	if result.err != nil || len(result.missing) > 0 {
		c.retry = min(max(2*c.retry, firstRetry), lastRetry)
		queue.AddAfter(CopyKey, c.retry)
	} else {
		c.retry = 0
	}
	c.last.Store(result)
	queue.Add(statusKey)
	return nil
}

func (c *Copier) copyOnce(ctx context.Context, view store.View) *outcome {
	r := &round{Copier: c, spec: record.SiteBackup(view), series: backup.SeriesOf(view)}
	login, err := loginOf(view, r.spec.Credentials)
	dataDir, _ := filepath.Abs(filepath.Dir(string(c.Backups)))
	if within, apart := filepath.Rel(dataDir, r.spec.Directory()); apart == nil && filepath.IsLocal(within) {
		err = errors.New("that is inside the manager's data directory, and would be lost with it; name another place")
	}
	if err == nil {
		r.to, err = Open(r.spec, login, c.Store.Keys())
	}
	if err == nil {
		defer r.to.Close()
		err = r.run(ctx)
	}
	return &outcome{to: r.spec.To, newest: r.backups.Of(r.series, time.Now()).Newest(), missing: r.missing, err: err}
}

func loginOf(view store.View, ref *api.SecretRef) (Login, error) {
	if ref == nil {
		return Login{}, nil
	}
	secret := record.Secrets.Get(view, store.Key(ref.Namespace, ref.Name))
	if secret == nil {
		return Login{}, fmt.Errorf("spec.backup.credentials names Secret %q, which is not in namespace %q; create it", ref.Name, ref.Namespace)
	}
	login, err := LoginFrom(func(name string) string { return string(secret.Data[name]) })
	if err != nil {
		return Login{}, fmt.Errorf("%w as keys of Secret %q in namespace %q; add them", err, ref.Name, ref.Namespace)
	}
	login.Authority = secret.Data["ca.crt"]
	return login, nil
}

func (c *Copier) describe(ctx context.Context, queue controller.Queue) error {
	if record.SiteConfigs.Get(c.Store.Snapshot(), api.SiteConfigName) == nil {
		return nil
	}
	return c.Store.Update(ctx, func(tx *store.Tx) error {
		config := record.SiteConfigs.Get(tx, api.SiteConfigName).DeepCopy()
		if config == nil {
			return nil
		}
		last := c.last.Load()
		if last != nil && last.to != config.Spec.Backup.To {
			last = nil
		}
		if last != nil && !last.newest.Taken.IsZero() {
			config.Status.LastCopy = &api.BackupCopy{To: last.to, Name: last.newest.Name(), Taken: metav1.NewTime(last.newest.Taken)}
		}
		copied, again := standingOf(tx, config, last, time.Now())
		if again > 0 {
			queue.AddAfter(statusKey, again)
		}
		for _, condition := range []metav1.Condition{backup.OnManagers(tx), copied} {
			condition.ObservedGeneration = config.Generation
			meta.SetStatusCondition(&config.Status.Conditions, condition)
		}
		return record.SiteConfigs.Put(tx, config)
	})
}

// standingOf returns the condition api.SiteCopiedOffSite, and how long it holds if nothing happens. last is nil before this leader's first round.
func standingOf(view store.View, config *api.SiteConfig, last *outcome, now time.Time) (metav1.Condition, time.Duration) {
	spec, copied := config.Spec.Backup, config.Status.LastCopy
	no := func(reason, format string, args ...any) (metav1.Condition, time.Duration) {
		return metav1.Condition{Type: api.SiteCopiedOffSite, Status: metav1.ConditionFalse, Reason: reason, Message: fmt.Sprintf(format, args...)}, 0
	}
	was := meta.FindStatusCondition(config.Status.Conditions, api.SiteCopiedOffSite)
	switch {
	case spec.To == "":
		return backup.NoDestination(), 0
	case record.Frozen(view):
		return backup.Frozen(api.SiteCopiedOffSite), 0
	case last == nil && was != nil && was.ObservedGeneration == config.Generation && (was.Reason == api.ReasonCopyFailed || was.Reason == api.ReasonFilesMissing):
		return *was, 0
	case last != nil && last.err != nil:
		return no(api.ReasonCopyFailed, "copying to %s: %v. The leader keeps trying", spec.To, last.err)
	case last != nil && len(last.missing) > 0:
		return no(api.ReasonFilesMissing, "%s has the site's backup, but no manager has the files of %s whole, so nothing there is pruned. "+
			"Have an administrator add such a Release again, or delete such a Snapshot", spec.To, text.List(last.missing))
	case copied == nil || copied.To != spec.To || backup.ParseEntries(copied.Name).Newest().Series != backup.SeriesOf(view):
		return no(api.ReasonProgressing, "the first copy is on its way to %s; with all snapshots and Releases that may take long", spec.To)
	}
	taken := copied.Taken.UTC().Format(time.RFC3339)
	left := copied.Taken.Add(2*spec.Interval() + time.Minute).Sub(now)
	if left <= 0 {
		return no(api.ReasonCopyOverdue, "the newest backup at %s is of %s, and one is due every %s. See the condition %s, and the leader's log and its link to that place",
			spec.To, taken, spec.Interval(), api.SiteBackedUp)
	}
	return metav1.Condition{
		Type: api.SiteCopiedOffSite, Status: metav1.ConditionTrue, Reason: api.ReasonReady,
		Message: fmt.Sprintf("%s has the backup of %s, with its snapshots and Releases", spec.To, taken),
	}, left
}
