package recovery

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/manager/backup/escrow"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

const (
	// gather lets a burst of changes cost one comparison.
	gather = 100 * time.Millisecond
	// perTransaction is as many deletions as fit every backend.
	perTransaction = 50
	// sealKey starts the key for reading a host's seal.
	sealKey = "seal/"
)

// Reconciler reads the seals of unverified hosts, and clears the UnverifiedHosts of those that agree with the store.
type Reconciler struct {
	Store *store.Store
	Call  escrow.Caller
}

// Declare implements controller.Reconciler.
func (r *Reconciler) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "recovery", Workers: 12, Held: controller.Never,
		Reads: []controller.Input{
			controller.Keys(unreadSeal, record.UnverifiedHosts.Kind, record.Identities.Kind),
			// Nearly any record has a part in some plan.
			controller.Gathers(record.SiteName, gather, record.Kinds()...).When(hasUnverified),
		},
		Owns: []*store.Kind{record.UnverifiedHosts.Kind, record.Identities.Kind, record.Authorities.Kind},
	}
}

func unreadSeal(view store.View, change store.Change) []string {
	if hasUnreadSeal(view, record.UnverifiedHosts.Get(view, change.Key)) {
		return []string{sealKey + change.Key}
	}
	return nil
}

func hasUnverified(view store.View, _ store.Change) bool {
	for range record.UnverifiedHosts.All(view) {
		return true
	}
	return false
}

// Reconcile implements controller.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, key string, _ controller.Queue) error {
	if host, ok := strings.CutPrefix(key, sealKey); ok {
		return (&Routes{Store: r.Store, Call: r.Call}).readSeal(ctx, host)
	}
	return settle(ctx, r.Store, (*comparison).isAgreed)
}

// settle removes the UnverifiedHosts of the hosts that are settled. It clears Expected in those whose hosts have left that cluster.
// It chooses on a snapshot, which is the slow part, and asks again in the transaction.
func settle(ctx context.Context, records *store.Store, isSettled func(*comparison, *record.UnverifiedHost) bool) error {
	isOver := func(c *comparison, unverified *record.UnverifiedHost) bool {
		return isSettled(c, unverified) && len(AwaitedSeals(c.view, unverified)) == 0
	}
	var over, left []string
	before := compare(records.Snapshot())
	for unverified := range record.UnverifiedHosts.All(before.view) {
		if isOver(before, unverified) {
			over = append(over, unverified.Name)
		} else if hasLeft(before.view, unverified) {
			left = append(left, unverified.Name)
		}
	}
	for hosts := range slices.Chunk(over, perTransaction) {
		err := records.Update(ctx, func(tx *store.Tx) error {
			now := compare(tx)
			for _, host := range hosts {
				if unverified := record.UnverifiedHosts.Get(tx, host); unverified != nil && isOver(now, unverified) {
					record.UnverifiedHosts.Delete(tx, host)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	// An UnverifiedHost is as large as its host's report, so each is rewritten alone.
	return each(ctx, records, left, func(tx *store.Tx, host string) error {
		unverified := record.UnverifiedHosts.Get(tx, host)
		if unverified == nil || !hasLeft(tx, unverified) {
			return nil
		}
		untied := *unverified
		untied.Expected = ""
		return record.UnverifiedHosts.Put(tx, &untied)
	})
}

func hasLeft(view store.View, unverified *record.UnverifiedHost) bool {
	allocation, claim := record.HolderOf(view, unverified.Name)
	return unverified.Expected != "" && (claim == nil || claim.IsWiping() || allocation.Name != unverified.Expected)
}
