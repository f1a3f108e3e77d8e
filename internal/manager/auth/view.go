package auth

import (
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

// Show returns a record as the caller may see it, or nil. The result shares memory with the record.
// A kind that is not named here is shown only to administrators.
func (c *Caller) Show(view store.View, object store.Object) store.Object {
	if c.Role == api.RoleAdmin {
		return object
	}
	if c.Role != api.RoleTenant && c.Role != api.RoleViewer {
		return nil
	}
	owned, seen := false, false
	switch object := object.(type) {
	case *api.Host:
		if c.ViewsSite || c.seesHost(view, object) {
			return redactHost(object, c.ViewsSite)
		}
	case *api.SiteConfig:
		return redactSiteConfig(object, c.ViewsSite)
	case *api.ClusterTemplate:
		return c.showTemplate(view, object)
	case *api.Cluster, *api.App, *api.Snapshot:
		owned, seen = c.Owns(object.GetNamespace()), c.Sees(object.GetNamespace())
	case *api.Tenant, *corev1.Namespace:
		owned, seen = c.Owns(object.GetName()), c.Sees(object.GetName())
	case *api.Release, *api.Image:
		owned, seen = c.Role == api.RoleTenant, true
	case *api.Pool, *api.Member:
		seen = c.ViewsSite
	case *corev1.Secret:
		owned = c.Owns(object.Namespace) && record.BMCSecrets.Get(view, store.KeyOf(object)) == nil
	case *corev1.Event:
		seen = c.seesEvent(view, object)
	}
	switch {
	case owned:
		return object
	case seen:
		return redact(object)
	}
	return nil
}

// Holds reports whether the caller may look into a host. It asks the allocations, which Host.status lags behind.
func (c *Caller) Holds(view store.View, host string) bool {
	return c.Role == api.RoleAdmin || isHeld(view, host, c.Owns)
}

// MayUse refuses a host that the caller may neither look into nor act on. A tenant gets one answer for every host that it
// does not hold, whether or not that exists.
func (c *Caller) MayUse(view store.View, host string) error {
	switch {
	case c.Role == api.RoleAdmin:
		return nil
	case !c.Holds(view, host):
		return route.Errorf(http.StatusForbidden, "this tenant holds no host %.63q; `muster get hosts` lists those that it holds", host)
	case record.IsUnverified(view, host):
		return route.Errorf(http.StatusForbidden, "host %q may have gone to another tenant since the backup that the site was restored from; ask the site's operator", host)
	}
	return nil
}

func isHeld(view store.View, host string, by func(namespace string) bool) bool {
	allocation, _ := record.HolderOf(view, host)
	return allocation != nil && by(allocation.Namespace()) && !record.IsLeftOver(view, allocation)
}

// seesHost judges a Host that may come from the history, and whose claim may have ended.
func (c *Caller) seesHost(view store.View, host *api.Host) bool {
	claim := host.Status.Claim
	if claim == nil {
		return false
	}
	if _, held := record.HolderOf(view, host.Name); held != nil && held.UID == claim.UID {
		return isHeld(view, host.Name, c.Sees)
	}
	namespace, _, _ := strings.Cut(claim.Cluster, "/")
	tenant := record.Tenants.Get(view, namespace)
	return c.Sees(namespace) && (claim.TenantUID == "" || tenant != nil && string(tenant.UID) == claim.TenantUID)
}

func (c *Caller) seesEvent(view store.View, event *corev1.Event) bool {
	about := event.InvolvedObject
	switch {
	case c.ViewsSite:
		// That one quotes the BMC.
		return event.Reason != "PowerFailed"
	case about.Kind == "Host":
		// The other events about a host can name its earlier holders, its BMC or its hardware.
		return event.Reason == "Silent" && isHeld(view, about.Name, c.Sees)
	}
	return about.Namespace == event.Namespace && c.Sees(event.Namespace)
}

// showTemplate shows a tenant what its clusters would get. A template's waves and status name other tenants.
func (c *Caller) showTemplate(view store.View, template *api.ClusterTemplate) store.Object {
	if c.ViewsSite {
		return redact(template)
	}
	mayUse := func(namespace string) bool {
		return record.MayUseTemplate(record.Tenants.Get(view, namespace), template.Name)
	}
	shown := *template
	shown.Annotations, shown.ManagedFields, shown.Spec.Rollout = nil, nil, api.FleetRollout{}
	shown.Status = api.ClusterTemplateStatus{ObservedGeneration: template.Status.ObservedGeneration, Revision: template.Status.Revision, StableRevision: template.Status.StableRevision}
	switch {
	case c.Role == api.RoleTenant && slices.ContainsFunc(c.Namespaces, mayUse):
		return &shown
	case slices.ContainsFunc(c.Viewed, mayUse):
		return redact(&shown)
	}
	return nil
}
