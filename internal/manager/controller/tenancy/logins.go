package tenancy

import (
	"context"

	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/logins"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// LoginMigrator runs logins.Migrate once that is due.
type LoginMigrator struct {
	Store *store.Store
}

// Notice implements controller.Reconciler.
func (m LoginMigrator) Notice(view *store.Snapshot, _ store.Change, queue controller.Queue) {
	if logins.IsMigrationDue(view) {
		queue.Add(record.SiteName)
	}
}

// Reconcile implements controller.Reconciler.
func (m LoginMigrator) Reconcile(ctx context.Context, _ string, _ controller.Queue) error {
	return m.Store.Update(ctx, logins.Migrate)
}
