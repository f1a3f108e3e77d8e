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
	// perTransaction fits every backend.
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
	return settle(ctx, r.Store, func(c *comparison, doubt *record.Doubt) bool { return c.standingOf(doubt) == agrees })
}

// settle removes the Doubts that are over, and unties the others from clusters that no longer have their hosts.
// It chooses on a snapshot, which is the slow part, and asks again in the transaction.
func settle(ctx context.Context, records *store.Store, isOver func(*comparison, *record.Doubt) bool) error {
	var due []string
	before := compare(records.Snapshot())
	for doubt := range record.Doubts.All(before.view) {
		if isOver(before, doubt) || hasLeft(before.view, doubt) {
			due = append(due, doubt.Name)
		}
	}
	for hosts := range slices.Chunk(due, perTransaction) {
		err := records.Update(ctx, func(tx *store.Tx) error {
			now := compare(tx)
			for _, host := range hosts {
				switch doubt := record.Doubts.Get(tx, host); {
				case doubt == nil:
				case isOver(now, doubt):
					record.Doubts.Delete(tx, host)
				case hasLeft(tx, doubt):
					untied := *doubt
					untied.Expected = ""
					if err := record.Doubts.Put(tx, &untied); err != nil {
						return err
					}
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func hasLeft(view store.View, doubt *record.Doubt) bool {
	allocation, member := record.HolderOf(view, doubt.Name)
	return doubt.Expected != "" && (member == nil || member.Stage == record.Wiping || allocation.Name != doubt.Expected)
}
