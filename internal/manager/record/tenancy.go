package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// TenancyFormat is the first format of the store in which rights need a Tenant.
const TenancyFormat = 2

var (
	// TenantMigrations has at most one record, SiteName. It is written as the store reaches TenancyFormat.
	TenantMigrations = declare[TenantMigration](store.Kind{Name: "tenantmigrations", Since: TenancyFormat})
	// RetiredGroups are named after a namespace that was offboarded.
	RetiredGroups = declare[Groups](store.Kind{Name: "retiredgroups", Since: TenancyFormat})
)

// TenantMigration exists while tokens and logins of format 1 may still lack a Tenant.
type TenantMigration struct {
	metav1.ObjectMeta `json:"metadata"`

	// Managers have yet to do their part. Each knows only its own OIDC groups.
	Managers []string `json:"managers"`
}

// Groups are the OIDC groups that reached a namespace when it was offboarded. They do not reach its next Tenant.
type Groups struct {
	metav1.ObjectMeta `json:"metadata"`

	Groups []string `json:"groups"`
}

// BeginTenantMigration goes in the transaction that raises the store's format from an earlier one.
func BeginTenantMigration(tx *store.Tx, from int) error {
	if from >= TenancyFormat {
		return nil
	}
	migration := &TenantMigration{ObjectMeta: metav1.ObjectMeta{Name: SiteName}}
	for member := range Members.All(tx) {
		migration.Managers = append(migration.Managers, member.Name)
	}
	return TenantMigrations.Put(tx, migration)
}

// AwaitsTenants reports whether the migration has yet to end. Until then tokens and logins of format 1 work without a Tenant.
func AwaitsTenants(view store.View) bool {
	return view.Format() < TenancyFormat || TenantMigrations.Get(view, SiteName) != nil
}

// ActiveTenant returns a namespace's Tenant, or nil. One that only a finalizer keeps gives no rights.
func ActiveTenant(view store.View, namespace string) *api.Tenant {
	if tenant := Tenants.Get(view, namespace); tenant != nil && tenant.DeletionTimestamp == nil {
		return tenant
	}
	return nil
}

// RestoreSuspendsLogins reports whether a namespace may have lost its Tenant after the backup that the site was restored from.
func RestoreSuspendsLogins(view store.View, namespace string) bool {
	restore, tenant := Restores.Get(view, SiteName), Tenants.Get(view, namespace)
	switch {
	case restore == nil || !restore.SuspendsLogins:
		return false
	case tenant == nil:
		return true
	case tenant.Annotations[api.AnnotationLoginsConfirmed] == string(restore.UID):
		return false
	}
	return tenant.Annotations[api.AnnotationMigrated] != "" || !tenant.CreationTimestamp.After(restore.CreationTimestamp.Time)
}

// SuggestTenant returns a question to add to a message about a name that may be a slip for a Tenant's, or "".
func SuggestTenant(view store.View, typed string) string {
	var names []string
	for tenant := range Tenants.All(view) {
		if tenant.Name != typed {
			names = append(names, tenant.Name)
		}
	}
	if nearest := text.Nearest(typed, names); len(nearest) > 0 {
		return " Did you mean " + text.List(nearest) + "?"
	}
	return ""
}
