package recovery

import (
	"context"
	"slices"
	"time"

	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

const (
	// gather lets a burst of changes cost one comparison.
	gather = 100 * time.Millisecond
	// perTransaction is as many deletions as fit every backend.
	perTransaction = 50
)

// Reconciler clears the Doubts of hosts that agree with the store.
type Reconciler struct {
	Store *store.Store
}

// Notice implements controller.Reconciler. Nearly any record has a part in some plan.
func (r *Reconciler) Notice(view *store.Snapshot, _ store.Change, queue controller.Queue) {
	for range record.Doubts.All(view) {
		queue.AddAfter(record.SiteName, gather)
		break
	}
}

// Reconcile implements controller.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, _ string, _ controller.Queue) error {
	return settle(ctx, r.Store, (*comparison).isAgreed)
}

// settle removes the Doubts that are over, and unties the others from clusters that no longer have their hosts.
// It chooses on a snapshot, which is the slow part, and asks again in the transaction.
func settle(ctx context.Context, records *store.Store, isOver func(*comparison, *record.Doubt) bool) error {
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
