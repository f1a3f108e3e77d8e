package rekey

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

const (
	// sealPatience is how long hosts that are connected are waited for. What a host keeps is a tenant's word, and must not hold up the site.
	sealPatience = time.Minute
	// mostWaiting bounds SiteKey.Waiting.
	mostWaiting = 16
)

// Leader moves a replacement from stage to stage. It owns the SiteKey once that has begun.
type Leader struct {
	*Manager

	seals sealSurvey
}

// Declare implements controller.Reconciler.
func (l *Leader) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "encryption-key", Held: controller.Never,
		Reads: []controller.Input{
			controller.Wakes(record.SiteName, record.SiteKeys.Kind, record.KeyHolders.Kind),
			controller.Consults(record.Allocations.Kind, record.Hosts.Kind, record.SiteConfigs.Kind, record.BackupFailures.Kind),
		},
		// It writes every sealed record again, unchanged.
		Owns: append(slices.DeleteFunc(slices.Clone(record.Kinds()), func(kind *store.Kind) bool { return !kind.Sealed }), record.SiteKeys.Kind),
	}
}

// Reconcile implements controller.Reconciler.
func (l *Leader) Reconcile(ctx context.Context, key string, queue controller.Queue) (err error) {
	view := l.Store.Snapshot()
	switch state := stateOf(view); state.Stage {
	case record.KeySpreading:
		err = l.spread(ctx, view, state)
	case record.KeyResealing:
		err = l.reseal(ctx, state)
	case record.KeyRenewing:
		err = l.renew(ctx, view, state)
	default:
		return nil
	}
	if err == nil {
		queue.AddAfter(key, lookAgain)
	}
	return err
}

// change writes the SiteKey if it is still at the step that was seen.
func (l *Leader) change(ctx context.Context, seen record.SiteKey, edit func(*store.Tx, *record.SiteKey) error) error {
	return l.Store.Update(ctx, func(tx *store.Tx) error {
		state := stateOf(tx)
		if state.Stage != seen.Stage || state.Current != seen.Current || state.Next != seen.Next {
			return nil
		}
		if err := edit(tx, &state); err != nil {
			return err
		}
		state.Waiting = state.Waiting[:min(len(state.Waiting), mostWaiting)]
		return record.SiteKeys.Put(tx, &state)
	})
}

func (l *Leader) spread(ctx context.Context, view store.View, seen record.SiteKey) error {
	known, err := l.managers(ctx, view)
	if err != nil {
		return err
	}
	return l.change(ctx, seen, func(tx *store.Tx, state *record.SiteKey) error {
		// A manager joins with a commit, so either it is seen here or it finds the key replaced.
		managers := slices.Clone(known)
		for member := range record.Members.All(tx) {
			if !slices.Contains(managers, member.Name) {
				managers = append(managers, member.Name)
			}
		}
		if state.Waiting = l.lacking(tx, managers, state.Next); len(state.Waiting) > 0 {
			return nil
		}
		state.Retired = append(slices.Clone(state.Retired), state.Current)
		state.Current, state.Next, state.Stage, state.Resealed = state.Next, "", record.KeyResealing, 0
		state.Waiting = []string{"the store's records to be sealed again"}
		return record.AddEvent(tx, "Member", record.Members.Get(tx, l.Name), record.Event{
			Reason: "EncryptionKeyReplaced", Message: "The encryption key is now " + state.Current + ". Renew the copy of the key file that is kept elsewhere",
		})
	})
}

func (l *Leader) lacking(view store.View, managers []string, next string) (waiting []string) {
	for _, name := range managers {
		holder, says := holderOf(view, name), fmt.Sprintf("manager %s to get the key %s", name, next)
		_, embedded := l.Backend.(kv.Group)
		switch running := record.Members.Get(view, name) != nil; {
		case holder.Has == next:
			continue
		case !running && embedded:
			says += fmt.Sprintf(": it is stopped. Start it, or run `muster member remove %s`", name)
		case !running:
			says += fmt.Sprintf(": it is stopped. Start it, or run `muster rotate encryption-key --without %s`", name)
		case holder.Problem != "":
			says += ": " + holder.Problem
		}
		waiting = append(waiting, says)
	}
	return waiting
}

func (l *Leader) reseal(ctx context.Context, seen record.SiteKey) error {
	failure := l.Store.Reseal(ctx)
	return cmp.Or(l.change(ctx, seen, func(tx *store.Tx, state *record.SiteKey) error {
		if failure != nil {
			state.Waiting = []string{fmt.Sprintf("the store's records to be sealed again: %.500v", failure)}
		} else {
			state.Stage, state.Resealed, state.ResealedAt, state.Waiting = record.KeyRenewing, tx.Revision(), metav1.Now(), nil
		}
		return nil
	}), failure)
}

func (l *Leader) renew(ctx context.Context, view store.View, seen record.SiteKey) error {
	var waiting []string
	for member := range record.Members.All(view) {
		if holder := holderOf(view, member.Name); holder.Renewed != seen.Current {
			says := "manager " + member.Name + " to take a backup under the new key"
			if holder.Problem != "" {
				says = "manager " + member.Name + ": " + holder.Problem
			}
			waiting = append(waiting, says)
		}
	}
	waiting = append(waiting, awaitedCopy(view, seen.Resealed)...)
	connected, silent := l.seals.stale(ctx, view, l.Store.Keys().Find(seen.Current), l.Call)
	if len(connected) > 0 && time.Since(seen.ResealedAt.Time).Abs() < sealPatience {
		waiting = append(waiting, "new seals on "+text.List(connected))
	}
	if len(waiting) > 0 && slices.Equal(waiting, seen.Waiting) {
		return nil
	}
	return l.change(ctx, seen, func(_ *store.Tx, state *record.SiteKey) error {
		if state.Waiting = waiting; len(waiting) > 0 {
			return nil
		}
		if state.Stage = ""; len(connected)+len(silent) > 0 {
			state.Left = "the seals on " + text.List(slices.Concat(connected, silent)) + ". Each host gets a new one when its agent connects, unless `muster restore review` lists it"
		}
		return nil
	})
}

// awaitedCopy relies on the Copier, which sends a backup only after the files that it names are there under the key in use.
func awaitedCopy(view store.View, resealed uint64) []string {
	to, status := record.SiteBackup(view).To, backup.Status(view)
	condition := meta.FindStatusCondition(status.Conditions, api.SiteCopiedOffSite)
	failed := condition != nil && condition.Reason == api.ReasonCopyFailed
	switch copied := status.LastCopy; {
	case to == "":
		return nil
	case failed:
		return []string{"the copies under the new key: " + condition.Message}
	case copied == nil || copied.To != to || backup.ParseEntries(copied.Name).Newest().Revision < resealed:
		return []string{"a backup and its files to be copied to " + to + " under the new key"}
	}
	return nil
}
