package logins

import (
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// mostNameBytes keeps the SiteConfig within a commit of every store.
const mostNameBytes = 128 << 10

// IsMigrationDue reports whether Migrate has work to do.
func IsMigrationDue(view store.View) bool {
	// A team without a cluster is known by the Tenant that the other migration makes for it.
	return !AreLimited(view) && record.AwaitsFormat(view, record.LoginMigrations.Since) == nil && !record.AwaitsTenants(view)
}

// Migrate has each login of a site that comes from format 1 name those who had it, unless that is done or must wait.
// The limit begins in the same commit, so no cluster's options change, and no program restarts.
func Migrate(tx *store.Tx) error {
	if !IsMigrationDue(tx) {
		return nil
	}
	names := holders(tx)
	config, err := edit(tx, func(tenants []string) []string {
		if len(tenants) > 0 {
			return tenants
		}
		return names
	})
	if err == nil && config != nil {
		err = record.AddEvent(tx, "SiteConfig", config, record.Event{Warning: true, Reason: "LoginsLimited", Message: "logins now reach only the tenants that they name. " +
			"Each names those that had it: " + text.List(names) + ". Take out any that should not, and then change the password"})
	}
	return errors.Join(err, record.LoginMigrations.Put(tx, &record.LoginMigration{ObjectMeta: metav1.ObjectMeta{Name: record.SiteName}}))
}

// holders returns the namespaces that have a Tenant or a cluster. One of the latter may be about to get its Tenant from the same upgrade.
func holders(view store.View) []string {
	found := sets.New[string]()
	for tenant := range record.Tenants.All(view) {
		found.Insert(tenant.Name)
	}
	for cluster := range record.Clusters.All(view) {
		found.Insert(cluster.Namespace)
	}
	names, logins := sets.List(found), 0
	if config := record.SiteConfigs.Get(view, api.SiteConfigName).DeepCopy(); config != nil {
		Each(&config.Spec, func(string, *api.SecretRef, *[]string) { logins++ })
	}
	if len(names) > api.MaxLoginTenants || logins*len(strings.Join(names, `","`)) > mostNameBytes {
		return []string{api.AllTenants}
	}
	return names
}
