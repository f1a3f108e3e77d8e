package api

import (
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// AllTenants stands for every Tenant, present and future, in the tenants of a registry or a proxy.
const AllTenants = "*"

// MaxLoginTenants is how many tenants one registry or proxy may name.
const MaxLoginTenants = 1000

// ClusterHasSiteLogins is false on a Cluster that uses a registry or proxy of the SiteConfig without its login. Other clusters lack it.
const ClusterHasSiteLogins = "HasSiteLogins"

// ReasonTenantNotNamed means that a login of the SiteConfig is not for the cluster's Tenant.
const ReasonTenantNotNamed = "TenantNotNamed"

// NamesTenant reports whether the tenants of a registry or a proxy include one.
func NamesTenant(tenants []string, name string) bool {
	return slices.Contains(tenants, AllTenants) || slices.Contains(tenants, name)
}

// validateLoginTenants checks the tenants of the registry or proxy at a path. Only the SiteConfig's Secrets have a namespace.
func validateLoginTenants(at *field.Path, tenants []string, login *SecretRef) field.ErrorList {
	switch at = at.Child("tenants"); {
	case len(tenants) == 0:
		return nil
	case login == nil || login.Namespace == "":
		return field.ErrorList{field.Forbidden(at, "says who gets the login in a SiteConfig's authRef, and means nothing without one; leave it out")}
	case len(tenants) > MaxLoginTenants:
		return field.ErrorList{field.TooMany(at, len(tenants), MaxLoginTenants)}
	}
	var errs field.ErrorList
	for i, name := range tenants {
		switch {
		case slices.Contains(tenants[:i], name):
			errs = append(errs, field.Duplicate(at.Index(i), name))
		case name == AllTenants && len(tenants) > 1:
			errs = append(errs, field.Invalid(at.Index(i), name, "gives the login to every tenant; remove it, or the names beside it"))
		case name != AllTenants && len(apivalidation.ValidateNamespaceName(name, false)) > 0:
			errs = append(errs, field.Invalid(at.Index(i), name, `must be a Tenant's whole name, or "*" for all`))
		}
	}
	return errs
}
