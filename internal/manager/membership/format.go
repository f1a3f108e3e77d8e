package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// returnGrace is how long an older manager that has stopped is waited for. It may only be restarting, and could not
// come back to a store that has moved on.
const returnGrace = 5 * time.Minute

// formatKeeper brings the store to the newest format that all managers agree to.
type formatKeeper struct {
	*Registration
	beforeRaising func(ctx context.Context, format int) error
	// older are the Members that have held the format back, by name.
	older    map[string]sighting
	migrated int
}

type sighting struct {
	replica string
	last    time.Time
}

// KeepFormat says on this manager's Member what format the store has, and what a newer one waits for. On the leader it also
// raises the format, once beforeRaising has succeeded, and migrates the records. It returns when ctx ends.
func (s *Registration) KeepFormat(ctx context.Context, beforeRaising func(ctx context.Context, format int) error) {
	k := &formatKeeper{Registration: s, beforeRaising: beforeRaising, older: map[string]sighting{}}
	var next time.Duration
	_ = wait.DelayFunc(func() time.Duration { return next }).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		next = 500 * time.Millisecond
		if err := k.step(ctx); err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrFenced) {
			s.Log.Warn("cannot bring the store to its next format yet", "error", err)
			next = 10 * time.Second
		}
		return false, nil
	})
}

func (k *formatKeeper) step(ctx context.Context) error {
	view := k.Store.Snapshot()
	term := k.term(view)
	if term == (Term{}) {
		return nil
	}
	ctx = store.WithFence(ctx, func(view store.View) bool { return k.term(view) == term })
	says := describeFormat(view)
	if view.Format() >= k.Format {
		return errors.Join(k.say(ctx, term.member(view), says), k.migrate(ctx, term, view.Format()))
	}
	awaited, err := k.awaited(ctx, view)
	switch {
	case err != nil:
		return err
	case len(awaited) > 0:
		says += fmt.Sprintf("; %d waits for %s", k.Format, strings.Join(awaited, ", "))
	case term.Leader:
		if err = k.raise(ctx, view.Format()); err == nil {
			return nil
		}
		says += fmt.Sprintf("; %d fails: see this manager's log", k.Format)
	}
	return errors.Join(err, k.say(ctx, term.member(view), says))
}

func describeFormat(view store.View) string { return fmt.Sprintf("format %d", view.Format()) }

func (k *formatKeeper) noteOlder(view store.View) {
	for member := range record.Members.All(view) {
		replica := member.Annotations[replicaAnnotation]
		maps.DeleteFunc(k.older, func(name string, seen sighting) bool {
			return name == member.Name || replica != "" && seen.replica == replica
		})
		if member.Format() < k.Format {
			k.older[member.Name] = sighting{replica: replica, last: time.Now()}
		}
	}
}

// awaited returns the managers that are older or may be, each with what to do about it.
func (k *formatKeeper) awaited(ctx context.Context, view store.View) (awaited []string, err error) {
	k.noteOlder(view)
	for _, name := range record.OlderMembers(view, k.Format) {
		awaited = append(awaited, name+" (upgrade it)")
	}
	group, embedded := k.Backend.(kv.Group)
	if !embedded {
		for _, name := range slices.Sorted(maps.Keys(k.older)) {
			if until := k.older[name].last.Add(returnGrace); record.Members.Get(view, name) == nil && time.Now().Before(until) {
				awaited = append(awaited, fmt.Sprintf("%s (stopped: have an administrator start it, or wait until %s)", name, until.UTC().Format("15:04:05 UTC")))
			}
		}
		return awaited, nil
	}
	if len(awaited) > 0 {
		return awaited, nil
	}
	// The embedded store knows every manager, running or not.
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	peers, err := group.Members(ctx)
	for _, peer := range peers {
		if peer.Name != "" && record.Members.Get(view, peer.Name) == nil {
			awaited = append(awaited, fmt.Sprintf("%[1]s (stopped: have an administrator start it, or run `muster member remove %[1]s`)", peer.Name))
		}
	}
	return awaited, err
}

func (k *formatKeeper) say(ctx context.Context, self *api.Member, says string) error {
	if self.Annotations[api.AnnotationStore] == says {
		return nil
	}
	k.Log.Info("the store has " + says)
	return k.Store.Update(ctx, func(tx *store.Tx) error {
		self := record.Members.Get(tx, k.Name).DeepCopy()
		self.Annotations[api.AnnotationStore] = says
		return record.Members.Put(tx, self)
	})
}

func (k *formatKeeper) raise(ctx context.Context, from int) error {
	if err := k.beforeRaising(ctx, from); err != nil {
		return err
	}
	return k.Store.Update(ctx, func(tx *store.Tx) error {
		// An older manager joins with a commit, so either it is seen here or it finds the format raised.
		if tx.Format() >= k.Format || len(record.OlderMembers(tx, k.Format)) > 0 {
			return nil
		}
		return cmp.Or(tx.RaiseFormat(k.Format), record.BeginTenantMigration(tx, from), record.AddEvent(tx, "Member", record.Members.Get(tx, k.Name), record.Event{
			Reason: "FormatRaised", Message: fmt.Sprintf("The store went from format %d to %d. An older Muster no longer runs on it", from, k.Format),
		}))
	})
}

func (k *formatKeeper) migrate(ctx context.Context, term Term, format int) error {
	if !term.Leader || k.migrated == format {
		return nil
	}
	if view := k.Store.Snapshot(); record.Frozen(view) || len(record.MayHoldLaterRecords(view)) > 0 {
		return nil
	}
	records, err := k.Store.Migrate(ctx)
	if err != nil {
		return err
	}
	if k.migrated = format; records > 0 {
		k.Log.Info("migrated the store's records", "format", format, "records", records)
	}
	return nil
}
