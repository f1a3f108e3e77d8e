// Package site keeps the records that concern the whole site: which manager has which cluster, and the site's ranges.
package site

import (
	"context"
	"time"

	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/membership"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Assigner shares out clusters as they come and go. It runs on the leader, which looks after every cluster
// that is not assigned yet, so it can let a burst of them cost one write.
type Assigner struct {
	Store *store.Store
}

// Notice implements controller.Reconciler.
func (a *Assigner) Notice(_ *store.Snapshot, change store.Change, queue controller.Queue) {
	const gather = 250 * time.Millisecond
	if before, after, ok := record.Clusters.Changed(change); (ok && (before == nil || after == nil)) || record.MovesManagers(change) {
		queue.AddAfter(record.SiteName, gather)
	}
}

// Reconcile implements controller.Reconciler.
func (a *Assigner) Reconcile(ctx context.Context, _ string, _ controller.Queue) error {
	return a.Store.Update(ctx, membership.ShareOut)
}
