package auth

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Show returns a record as the caller may see it, or nil. The result shares memory with the record.
// It hides things only from tenants: the Authorizer lets no one else in but administrators.
func (c *Caller) Show(view store.View, object store.Object) store.Object {
	if c.Role != api.RoleTenant {
		return object
	}
	shown := false
	switch object := object.(type) {
	case *api.Host:
		if claim := object.Status.Claim; claim != nil && c.ownsCluster(claim.Cluster) {
			return withoutBMC(object)
		}
	case *api.Cluster, *api.App, *api.Snapshot:
		shown = c.Owns(object.GetNamespace())
	case *api.Tenant, *corev1.Namespace:
		shown = c.Owns(object.GetName())
	case *api.Release:
		shown = true
	case *api.SiteConfig:
		return withoutBackup(object)
	case *corev1.Secret:
		shown = c.Owns(object.Namespace) && record.BMCSecrets.Get(view, store.KeyOf(object)) == nil
	case *corev1.Event:
		shown = c.seesEvent(view, object)
	}
	if !shown {
		return nil
	}
	return object
}

// Holds reports whether the caller may look into a host. It asks the allocations, which Host.status lags behind.
func (c *Caller) Holds(view store.View, host string) bool {
	if c.Role == api.RoleAdmin {
		return true
	}
	allocation, _ := record.HolderOf(view, host)
	return allocation != nil && c.ownsCluster(allocation.Cluster)
}

func (c *Caller) ownsCluster(key string) bool {
	namespace, _, _ := strings.Cut(key, "/")
	return c.Owns(namespace)
}

func (c *Caller) seesEvent(view store.View, event *corev1.Event) bool {
	about := event.InvolvedObject
	if about.Kind == "Host" {
		// The other events about a host can name its earlier holders, its BMC or its hardware.
		return event.Reason == "Silent" && c.Holds(view, about.Name)
	}
	return about.Namespace == event.Namespace && c.Owns(event.Namespace)
}

func withoutBMC(host *api.Host) *api.Host {
	shown := *host
	shown.Spec.BMC = nil
	// kubectl keeps a copy of the whole spec in an annotation.
	shown.Annotations, shown.ManagedFields = nil, nil
	shown.Status.Conditions = slices.DeleteFunc(slices.Clone(host.Status.Conditions), func(c metav1.Condition) bool {
		return c.Type == api.HostBMCReady
	})
	return &shown
}

func withoutBackup(config *api.SiteConfig) *api.SiteConfig {
	shown := *config
	shown.Spec.Backup, shown.Status = api.SiteBackup{}, api.SiteConfigStatus{}
	shown.Annotations, shown.ManagedFields = nil, nil
	return &shown
}
