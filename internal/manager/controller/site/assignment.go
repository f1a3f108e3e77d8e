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

// Declare implements controller.Reconciler.
func (a *Assigner) Declare() controller.Declaration {
	const gather = 250 * time.Millisecond
	return controller.Declaration{
		Name: "assignment", Held: controller.Never,
		Reads: []controller.Input{
			controller.Gathers(record.SiteName, gather, record.Clusters.Kind).When(func(_ store.View, change store.Change) bool { return change.Before == nil || change.After == nil }),
			controller.Gathers(record.SiteName, gather, record.Members.Kind).When(func(_ store.View, change store.Change) bool { return record.MovesManagers(change) }),
		},
		Owns: []*store.Kind{record.Members.Kind},
	}
}

// Reconcile implements controller.Reconciler. It reads every Cluster, so a decision on a snapshot would seldom still hold on a busy site.
func (a *Assigner) Reconcile(ctx context.Context, _ string, _ controller.Queue) error {
	return a.Store.Update(ctx, membership.ShareOut)
}
