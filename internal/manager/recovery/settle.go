package recovery

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/escrow"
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

// Reconciler reads the seals of hosts in doubt, and clears the Doubts of those that agree with the store.
type Reconciler struct {
	Store *store.Store
	Call  escrow.Caller
}

// Notice implements controller.Reconciler. Nearly any record has a part in some plan.
func (r *Reconciler) Notice(view *store.Snapshot, change store.Change, queue controller.Queue) {
	if kind := change.Kind; (kind == record.Doubts.Kind || kind == record.Identities.Kind) && hasUnreadSeal(view, record.Doubts.Get(view, change.Key)) {
		queue.Add(sealKey + change.Key)
	}
	for range record.Doubts.All(view) {
		queue.AddAfter(record.SiteName, gather)
		break
	}
}

// Reconcile implements controller.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, key string, _ controller.Queue) error {
	if host, ok := strings.CutPrefix(key, sealKey); ok {
		return (&Routes{Store: r.Store, Call: r.Call}).readSeal(ctx, host)
	}
	return settle(ctx, r.Store, (*comparison).isAgreed)
}

// settle removes the Doubts that are over, and unties the others from clusters that no longer have their hosts.
// It chooses on a snapshot, which is the slow part, and asks again in the transaction.
func settle(ctx context.Context, records *store.Store, isSettled func(*comparison, *record.Doubt) bool) error {
	isOver := func(c *comparison, doubt *record.Doubt) bool {
		return isSettled(c, doubt) && len(AwaitedSeals(c.view, doubt)) == 0
	}
	var over, left []string
	before := compare(records.Snapshot())
	for doubt := range record.Doubts.All(before.view) {
		if isOver(before, doubt) {
			over = append(over, doubt.Name)
		} else if hasLeft(before.view, doubt) {
			left = append(left, doubt.Name)
		}
	}
	for hosts := range slices.Chunk(over, perTransaction) {
		err := records.Update(ctx, func(tx *store.Tx) error {
			now := compare(tx)
			for _, host := range hosts {
				if doubt := record.Doubts.Get(tx, host); doubt != nil && isOver(now, doubt) {
					record.Doubts.Delete(tx, host)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	// A Doubt is as large as its host's report, so each is rewritten alone.
	return each(ctx, records, left, func(tx *store.Tx, host string) error {
		doubt := record.Doubts.Get(tx, host)
		if doubt == nil || !hasLeft(tx, doubt) {
			return nil
		}
		untied := *doubt
		untied.Expected = ""
		return record.Doubts.Put(tx, &untied)
	})
}

func hasLeft(view store.View, doubt *record.Doubt) bool {
	allocation, member := record.HolderOf(view, doubt.Name)
	return doubt.Expected != "" && (member == nil || member.Stage == record.Wiping || allocation.Name != doubt.Expected)
}
