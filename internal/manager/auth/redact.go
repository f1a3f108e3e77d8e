package auth

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

const redacted = "REDACTED"

// redact returns an object for a viewer, without the fields that users fill freely and so put passwords in.
func redact(object store.Object) store.Object {
	if event, ok := object.(*corev1.Event); ok && len(event.Annotations) == 0 {
		// A site has many, and each list looks at all.
		return event
	}
	shown := object.(runtime.Object).DeepCopyObject().(store.Object)
	// kubectl keeps a copy of the whole spec in an annotation.
	maps.DeleteFunc(shown.GetAnnotations(), func(key, _ string) bool { return !strings.HasPrefix(key, api.Group+"/") })
	shown.SetManagedFields(nil)
	switch shown := shown.(type) {
	case *api.App:
		for _, container := range shown.Spec.Containers {
			redactWords(container.Command)
			redactWords(container.Args)
			for i, variable := range container.Env {
				if variable.Value != "" {
					container.Env[i].Value = redacted
				}
			}
		}
	case *api.Cluster:
		redactSpec(&shown.Spec)
		redactSpec(shown.InEffect())
	case *api.ClusterTemplate:
		redactSpec(&shown.Spec.Cluster)
	}
	return shown
}

func redactSpec(spec *api.ClusterSpec) {
	args := spec.ExtraArgs
	redactFlags(args.Etcd, args.APIServer, args.ControllerManager, args.Scheduler, args.Kubelet, args.KubeProxy)
	for _, group := range spec.Groups() {
		redactFlags(group.Kubelet.ExtraArgs)
	}
}

func redactWords(words []string) {
	for i := range words {
		words[i] = redacted
	}
}

func redactFlags(sets ...map[string]string) {
	for _, flags := range sets {
		for name := range flags {
			flags[name] = redacted
		}
	}
}

// redactHost leaves out the BMC and, unless the reader views the whole site, what names other tenants.
func redactHost(host *api.Host, viewsSite bool) *api.Host {
	shown := *host
	shown.Spec.BMC, shown.Annotations, shown.ManagedFields = nil, nil, nil
	shown.Status.Conditions = slices.DeleteFunc(slices.Clone(host.Status.Conditions), func(c metav1.Condition) bool {
		return c.Type == api.HostBMCReady
	})
	if !viewsSite {
		shown.Spec.Tenant, shown.Status.LastServed = "", nil
	}
	return &shown
}

func redactSiteConfig(config *api.SiteConfig, viewsSite bool) *api.SiteConfig {
	shown := config.DeepCopy()
	if shown.Annotations, shown.ManagedFields = nil, nil; viewsSite {
		return shown
	}
	shown.Spec.Backup, shown.Spec.BGP, shown.Status = api.SiteBackup{}, api.BGP{}, api.SiteConfigStatus{}
	for name, registry := range shown.Spec.Registries {
		registry.Tenants = nil
		shown.Spec.Registries[name] = registry
	}
	if shown.Spec.Proxy != nil {
		shown.Spec.Proxy.Tenants = nil
	}
	return shown
}
