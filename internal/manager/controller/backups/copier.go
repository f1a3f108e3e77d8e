package backups

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/backup/offsite"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// A Copier has two keys, and needs a worker for each, so that a copy which takes long is still reported as overdue.
const (
	// CopyKey is to be queued whenever this manager has taken a backup.
	CopyKey   = "copy"
	StatusKey = "status"
)

const (
	firstRetry = 2 * time.Second
	lastRetry  = 2 * time.Minute
)

// Copier is the leader's: it sends that manager's backups to spec.backup.to. It owns the SiteConfig's status.
type Copier struct {
	*offsite.Sender
	Log *slog.Logger

	last  atomic.Pointer[offsite.Outcome]
	retry wait.DelayFunc
}

// Declare implements controller.Reconciler.
func (c *Copier) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "copies", Workers: 2,
		Reads: []controller.Input{
			controller.On(record.SiteConfigs, func(change controller.Change[*api.SiteConfig]) {
				if change.IsNewSpec() {
					change.Add(CopyKey)
				}
			}),
			controller.Wakes(CopyKey, record.Secrets.Kind).When(func(view store.View, change store.Change) bool {
				ref := record.SiteBackup(view).Credentials
				return ref != nil && change.Key == store.Key(ref.Namespace, ref.Name)
			}),
			controller.Gathers(CopyKey, firstRetry, record.Snapshots.Kind, record.Releases.Kind, record.Images.Kind).When(func(store.View, store.Change) bool {
				last := c.last.Load()
				return last != nil && len(last.Missing) > 0
			}),
			controller.Wakes(StatusKey, record.SiteConfigs.Kind, record.Restores.Kind, record.BackupFailures.Kind),
			controller.Wakes(StatusKey, record.Members.Kind).When(func(_ store.View, change store.Change) bool { return record.MovesManagers(change) }),
			controller.Consults(record.Sites.Kind, record.SnapshotKeys.Kind),
		},
		Owns: []*store.Kind{record.SiteConfigs.Kind},
		Held: func(view store.View, key string) bool { return key == CopyKey && record.Frozen(view) },
	}
}

// Reconcile implements controller.Reconciler.
func (c *Copier) Reconcile(ctx context.Context, key string, queue controller.Queue) error {
	if key == StatusKey {
		return c.describe(ctx, queue)
	}
	view := c.Store.Snapshot()
	if record.SiteBackup(view).To == "" {
		return nil
	}
	// A filesystem that hangs heeds no context, and must not keep the manager from its next term.
	ended := make(chan *offsite.Outcome, 1)
	go func() {
		if err := controller.Contain(ctx, func() error { ended <- c.Send(ctx, view); return nil }); err != nil {
			ended <- &offsite.Outcome{To: record.SiteBackup(view).To, Err: err}
		}
	}()
	var result *offsite.Outcome
	select {
	case result = <-ended:
	case <-ctx.Done():
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(result.Err, store.ErrFenced):
		return result.Err
	case result.Err != nil:
		c.Log.Warn("cannot copy the site's backup; trying again", "to", result.To, "error", result.Err)
	}
	if result.Err == nil && len(result.Missing) == 0 || c.retry == nil {
		c.retry = wait.Backoff{Duration: firstRetry, Factor: 2, Cap: lastRetry, Steps: math.MaxInt}.DelayFunc()
	}
	if result.Err != nil || len(result.Missing) > 0 {
		queue.AddAfter(CopyKey, c.retry())
	}
	c.last.Store(result)
	queue.Add(StatusKey)
	return nil
}

func (c *Copier) describe(ctx context.Context, queue controller.Queue) error {
	if record.SiteConfigs.Get(c.Store.Snapshot(), api.SiteConfigName) == nil {
		return nil
	}
	return c.Store.Decide(ctx, func(tx *store.Tx) error {
		config := record.SiteConfigs.Get(tx, api.SiteConfigName).DeepCopy()
		if config == nil {
			return nil
		}
		last := c.last.Load()
		if last != nil && last.To != config.Spec.Backup.To {
			last = nil
		}
		if last != nil && !last.Newest.Taken.IsZero() {
			config.Status.LastCopy = &api.BackupCopy{To: last.To, Name: last.Newest.Name(), Taken: metav1.NewTime(last.Newest.Taken)}
		}
		copied, again := standingOf(tx, config, last, time.Now())
		if again > 0 {
			queue.AddAfter(StatusKey, again)
		}
		for _, condition := range []metav1.Condition{backup.OnManagers(tx), copied} {
			condition.ObservedGeneration = config.Generation
			meta.SetStatusCondition(&config.Status.Conditions, condition)
		}
		return record.SiteConfigs.Put(tx, config)
	})
}

// standingOf returns the condition api.SiteCopiedOffSite, and how long it holds if nothing happens. last is nil before this leader's first round.
func standingOf(view store.View, config *api.SiteConfig, last *offsite.Outcome, now time.Time) (metav1.Condition, time.Duration) {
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
	case last != nil && last.Err != nil:
		return no(api.ReasonCopyFailed, "copying to %s: %v. The leader keeps trying", spec.To, last.Err)
	case last != nil && len(last.Missing) > 0:
		return no(api.ReasonFilesMissing, "%s has the site's backup, but no manager has the files of %s whole, so nothing there is pruned. "+
			"Have an administrator add such a Release or Image again, or delete such a Snapshot", spec.To, text.List(last.Missing))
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
