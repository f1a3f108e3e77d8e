package admission

import (
	"cmp"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/logins"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// checkLoginSecrets keeps a login's Secret out of the namespace of a Tenant that it does not name, who could read it there.
func checkLoginSecrets(view store.View, _, after *api.SiteConfig) (err error) {
	if after == nil || !logins.AreLimited(view) {
		return nil
	}
	logins.Each(&after.DeepCopy().Spec, func(field string, login *api.SecretRef, tenants *[]string) {
		if record.Tenants.Get(view, login.Namespace) != nil && !api.NamesTenant(*tenants, login.Namespace) {
			err = cmp.Or(err, forbidden(api.GroupVersion.WithResource("siteconfigs").GroupResource(), after.Name,
				"%s.authRef names a Secret that Tenant %q can read, and its tenants lack that one. Move the Secret to a namespace without a Tenant", field, login.Namespace))
		}
	})
	return err
}

// checkLoginNamespace is checkLoginSecrets for a Tenant that comes second.
func checkLoginNamespace(view store.View, before, after *api.Tenant) (err error) {
	config := record.SiteConfigs.Get(view, api.SiteConfigName)
	if before != nil || after == nil || config == nil || !logins.AreLimited(view) {
		return nil
	}
	logins.Each(&config.DeepCopy().Spec, func(field string, login *api.SecretRef, tenants *[]string) {
		if login.Namespace == after.Name && !api.NamesTenant(*tenants, after.Name) {
			err = cmp.Or(err, forbidden(api.GroupVersion.WithResource("tenants").GroupResource(), after.Name,
				"it could read Secret %q, the login in the SiteConfig's %s, which is not for it. Move that Secret to another namespace, or choose another name", login.Name, field))
		}
	})
	return err
}
