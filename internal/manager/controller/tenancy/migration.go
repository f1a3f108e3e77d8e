// Package tenancy looks after tenants: it counts what they use, offboards them, and gives those of an older store their Tenants and logins.
package tenancy

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Migrator makes a Tenant for each namespace that tokens or logins of format 1 reach, and binds those tokens. Every manager runs one.
// No Tenant can be deleted until the last has finished, so a step that runs twice brings none back.
type Migrator struct {
	Store *store.Store
	// Manager is this one's name, and Groups its tenants' OIDC groups by namespace.
	Manager string
	Groups  map[string][]string
	Log     *slog.Logger
}

// Declare implements controller.Reconciler.
func (m *Migrator) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "tenant-migration", Held: controller.Never,
		Reads: []controller.Input{
			controller.Wakes(record.SiteName, record.TenantMigrations.Kind, record.Members.Kind).When(func(view store.View, _ store.Change) bool {
				return record.TenantMigrations.Get(view, record.SiteName) != nil
			}),
		},
		Owns: []*store.Kind{record.TenantMigrations.Kind, record.Tenants.Kind, record.Tokens.Kind},
	}
}

// Reconcile implements controller.Reconciler.
func (m *Migrator) Reconcile(ctx context.Context, _ string, _ controller.Queue) error {
	for _, token := range record.LiveTokens(m.Store.Snapshot()) {
		if token.IsUnbound() {
			if err := m.adopt(ctx, token.Namespace, token.Name); err != nil {
				return err
			}
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(m.Groups)) {
		if err := m.adopt(ctx, namespace, ""); err != nil {
			return err
		}
	}
	return m.Store.Update(ctx, m.signOff)
}

// adopt gives a namespace a Tenant for the sake of the token with this ID or, without one, of its OIDC groups.
func (m *Migrator) adopt(ctx context.Context, namespace, id string) error {
	why := "OIDC logins reached the namespace"
	if id != "" {
		why = "tokens reached the namespace"
	}
	// The transaction may run twice, and after Update has returned.
	uid := uuid.NewUUID()
	err := m.Store.Update(ctx, func(tx *store.Tx) error {
		token := record.Tokens.Get(tx, id)
		if record.TenantMigrations.Get(tx, record.SiteName) == nil || id != "" && (token == nil || !token.IsUnbound()) {
			return nil
		}
		tenant := record.Tenants.Get(tx, namespace)
		if tenant == nil {
			tenant = &api.Tenant{ObjectMeta: metav1.ObjectMeta{
				Name: namespace, UID: uid, CreationTimestamp: metav1.Now(), Generation: 1, Annotations: map[string]string{api.AnnotationMigrated: why},
			}}
			if err := record.Tenants.Put(tx, tenant); err != nil {
				return err
			}
			if err := record.AddEvent(tx, "Tenant", tenant, record.Event{Warning: true, Reason: "Migrated", Message: "made by the store's migration, since " +
				why + ". It may take any number of hosts: an administrator can set spec.maxHosts, or run `muster offboard " + namespace + "`"}); err != nil {
				return err
			}
		}
		if token == nil {
			return nil
		}
		bound := *token
		bound.Tenant = tenant.UID
		return record.Tokens.Put(tx, &bound)
	})
	if tenant := record.Tenants.Get(m.Store.Snapshot(), namespace); tenant != nil && tenant.UID == uid {
		m.Log.Warn("made a Tenant that may take any number of hosts; limit it, or offboard it", "tenant", namespace, "because", why)
	}
	return err
}

// signOff ends the migration once every manager that still runs has done its part.
func (m *Migrator) signOff(tx *store.Tx) error {
	migration := record.TenantMigrations.Get(tx, record.SiteName)
	if migration == nil {
		return nil
	}
	next := *migration
	next.Managers = slices.DeleteFunc(slices.Clone(next.Managers), func(name string) bool { return name == m.Manager || record.Members.Get(tx, name) == nil })
	if len(next.Managers) > 0 {
		return record.TenantMigrations.Put(tx, &next)
	}
	record.TenantMigrations.Delete(tx, record.SiteName)
	return nil
}
