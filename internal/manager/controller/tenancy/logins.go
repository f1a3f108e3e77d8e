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

// Declare implements controller.Reconciler.
func (m LoginMigrator) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "logins", Held: controller.Never,
		Reads: []controller.Input{
			controller.Wakes(record.SiteName, record.Sites.Kind, record.Members.Kind, record.TenantMigrations.Kind).When(func(view store.View, _ store.Change) bool { return logins.IsMigrationDue(view) }),
			controller.Consults(record.Clusters.Kind),
		},
		Owns: []*store.Kind{record.LoginMigrations.Kind, record.SiteConfigs.Kind},
	}
}

// Reconcile implements controller.Reconciler.
func (m LoginMigrator) Reconcile(ctx context.Context, _ string, _ controller.Queue) error {
	return m.Store.Decide(ctx, logins.Migrate)
}
