// Package logins says which clusters get the logins of the site's registries and proxy.
package logins

import (
	"maps"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Offer is the SiteConfig's registries and proxy as one cluster may have them. It may be changed.
type Offer struct {
	Registries map[string]api.Registry
	Proxy      api.Proxy
	// Withheld names those that the cluster uses, and whose logins it does not get.
	Withheld []string
}

// OfferTo is the only way by which the site's logins reach a cluster.
func OfferTo(view store.View, cluster *api.Cluster) Offer {
	offer := Offer{Registries: map[string]api.Registry{}}
	site := record.SiteConfigs.Get(view, api.SiteConfigName)
	if site == nil {
		return offer
	}
	limited := AreLimited(view) && isTenants(view, cluster)
	withholds := func(login *api.SecretRef, tenants []string) bool {
		return login != nil && limited && !api.NamesTenant(tenants, cluster.Namespace)
	}
	for _, name := range slices.Sorted(maps.Keys(site.Spec.Registries)) {
		registry := site.Spec.Registries[name]
		if _, replaced := cluster.InEffect().Registries[name]; replaced {
			continue
		}
		if withholds(registry.AuthRef, registry.Tenants) {
			registry.AuthRef, offer.Withheld = nil, append(offer.Withheld, "registry "+name)
		}
		offer.Registries[name] = registry
	}
	if site.Spec.Proxy != nil && cluster.InEffect().Proxy == nil {
		if offer.Proxy = *site.Spec.Proxy; withholds(offer.Proxy.AuthRef, offer.Proxy.Tenants) {
			offer.Proxy.AuthRef, offer.Withheld = nil, append(offer.Withheld, "the proxy")
		}
	}
	return offer
}

// isTenants reports whether a cluster is or was a Tenant's. Whoever was root on its hosts still is once the Tenant is deleted.
func isTenants(view store.View, cluster *api.Cluster) bool {
	allocation := record.AllocationFor(view, cluster)
	return record.Tenants.Get(view, cluster.Namespace) != nil || allocation != nil && record.TenantOf(view, allocation) != ""
}

// AreLimited reports whether logins reach only the tenants that they name. Until the Migrator has run, they reach all.
func AreLimited(view store.View) bool {
	return record.LoginMigrations.Get(view, record.SiteName) != nil
}

// Each calls visit with every login of a SiteConfig, the field that has it, and its tenants, which visit may assign to.
func Each(spec *api.SiteConfigSpec, visit func(field string, login *api.SecretRef, tenants *[]string)) {
	for _, name := range slices.Sorted(maps.Keys(spec.Registries)) {
		if registry := spec.Registries[name]; registry.AuthRef != nil {
			visit("spec.registries["+name+"]", registry.AuthRef, &registry.Tenants)
			spec.Registries[name] = registry
		}
	}
	if proxy := spec.Proxy; proxy != nil && proxy.AuthRef != nil {
		visit("spec.proxy", proxy.AuthRef, &proxy.Tenants)
	}
}

// Forget takes a name off every login, so that its next owner gets none.
func Forget(tx *store.Tx, namespace string) error {
	_, err := edit(tx, func(tenants []string) []string {
		return slices.DeleteFunc(tenants, func(name string) bool { return name == namespace })
	})
	return err
}

// edit changes the tenants of every login. It returns the SiteConfig if that has changed it.
func edit(tx *store.Tx, change func(tenants []string) []string) (*api.SiteConfig, error) {
	config, changed := record.SiteConfigs.Get(tx, api.SiteConfigName).DeepCopy(), false
	if config == nil {
		return nil, nil
	}
	Each(&config.Spec, func(_ string, _ *api.SecretRef, tenants *[]string) {
		if next := change(slices.Clone(*tenants)); !slices.Equal(next, *tenants) {
			*tenants, changed = next, true
		}
	})
	if !changed {
		return nil, nil
	}
	config.Generation++
	return config, record.SiteConfigs.Put(tx, config)
}
