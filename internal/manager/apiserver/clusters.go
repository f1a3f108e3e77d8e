package apiserver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/apiserver/storage"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/effective"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/manifest"
)

func clusters(records *store.Store) kind {
	ready := func(c *api.Cluster) string { return string(condition(c.Status.Conditions, api.ClusterReady).Status) }
	return &resource[*api.Cluster]{
		version: api.GroupVersion, table: record.Clusters, list: &api.ClusterList{}, namespaced: true,
		prepare: func(ctx context.Context, cluster, old *api.Cluster) {
			prepareCluster(ctx, records.Snapshot(), cluster, old)
		},
		guard: func(served *endpoint, backing *storage.Storage) rest.Storage {
			guardTemplateUse(served, backing)
			return guardVolumes(served, backing)
		},
		validate: func(cluster, old *api.Cluster) field.ErrorList {
			if old == nil {
				return append(cluster.Validate(), manifest.KubeletFaults(cluster)...)
			}
			return append(cluster.ValidateUpdate(old), manifest.KubeletFaults(cluster)...)
		},
		selectable: map[string]func(*api.Cluster) string{
			"spec.template":  func(c *api.Cluster) string { return c.Spec.Template },
			"status.version": func(c *api.Cluster) string { return c.Status.Version },
		},
		columns: []column[*api.Cluster]{
			nameColumn[*api.Cluster](),
			{name: "Ready", cell: func(c *api.Cluster) string { return cmp.Or(ready(c), "Unknown") }},
			{name: "Status", cell: func(c *api.Cluster) string {
				if c.DeletionTimestamp != nil {
					return api.ReasonDeleting
				}
				return c.Blocker().Reason
			}},
			{name: "Version", cell: func(c *api.Cluster) string { return cmp.Or(c.Status.Version, c.InEffect().Version) }},
			{name: "Control-Plane", cell: func(c *api.Cluster) string { return readyOfWanted(c, c.InEffect().Groups()[:1]) }},
			{name: "Workers", cell: func(c *api.Cluster) string { return readyOfWanted(c, c.InEffect().Workers) }},
			{name: "Endpoint", cell: func(c *api.Cluster) string { return c.Status.Endpoint }},
			ageColumn[*api.Cluster](),
			{name: "Template", wide: true, cell: func(c *api.Cluster) string {
				if pin := c.Status.Template; pin != nil && pin.Revision != 0 {
					return fmt.Sprintf("%s:%d", pin.Name, pin.Revision)
				}
				return c.Spec.Template
			}},
			{name: "Pods", wide: true, cell: func(c *api.Cluster) string { return strings.Join(c.Status.PodCIDRs, ",") }},
			{name: "Services", wide: true, cell: func(c *api.Cluster) string { return strings.Join(c.Status.ServiceCIDRs, ",") }},
			{name: "Message", wide: true, cell: func(c *api.Cluster) string { return c.Blocker().Message }},
		},
	}
}

// prepareCluster gives a new cluster the finalizer, and puts it back when an update lacks it. An administrator's change to the spec
// takes the cluster over; while there is a Tenant, the claim controller gives it back.
func prepareCluster(ctx context.Context, view store.View, cluster, old *api.Cluster) {
	if old != nil && cluster.Spec.Template == "" {
		effective.KeepBackup(&cluster.Spec, old.InEffect())
	} else if old != nil {
		effective.KeepBackup(&cluster.Spec, &old.Spec)
	} else if view.Format() >= record.FleetFormat {
		cluster.Status.ObservedGeneration = api.NotObserved
	}
	noteZeros(ctx, cluster, old)
	if effective.Resolve(view, cluster, old); old != nil && effective.IsChanged(old, cluster) {
		cluster.Generation = old.Generation + 1
	}
	if old == nil || !equality.Semantic.DeepEqual(cluster.Spec, old.Spec) {
		cluster.Status.NeedsTenant = auth.CallerOf(ctx).Role == api.RoleTenant
	}
	needed := old == nil || slices.Contains(old.Finalizers, api.FinalizerWipe)
	if needed && !slices.Contains(cluster.Finalizers, api.FinalizerWipe) {
		cluster.Finalizers = append(cluster.Finalizers, api.FinalizerWipe)
	}
}

func readyOfWanted(cluster *api.Cluster, groups []api.WorkerGroup) string {
	var ready, wanted int32
	for _, group := range groups {
		wanted += group.Count
		for _, status := range cluster.Status.Groups {
			if status.Name == group.Name {
				ready += status.Ready
			}
		}
	}
	return fmt.Sprintf("%d/%d", ready, wanted)
}
