package apiserver

import (
	"context"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/warning"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/admission"
	"github.com/muster/muster/internal/manager/apiserver/storage"
	"github.com/muster/muster/internal/manager/effective"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/manifest"
)

func templates(records *store.Store) kind {
	rolledOut := func(t *api.ClusterTemplate) metav1.Condition {
		return condition(t.Status.Conditions, api.ClusterRolledOut)
	}
	return &resource[*api.ClusterTemplate]{
		version: api.GroupVersion, table: record.Templates, list: &api.ClusterTemplateList{}, shortNames: []string{"template", "templates"},
		prepare: func(_ context.Context, template, old *api.ClusterTemplate) {
			if old == nil {
				template.Status.ObservedGeneration = api.NotObserved
			} else {
				effective.KeepBackup(&template.Spec.Cluster, &old.Spec.Cluster)
			}
		},
		validate: func(template, _ *api.ClusterTemplate) field.ErrorList {
			return append(template.Validate(), manifest.KubeletFaultsAt(field.NewPath("spec", "cluster"), &template.Spec.Cluster)...)
		},
		guard: func(served *endpoint, _ *storage.Storage) rest.Storage {
			served.vet = func(updated, old runtime.Object) error {
				former, _ := old.(*api.ClusterTemplate)
				return admission.CheckTemplateChange(records.Snapshot(), former, updated.(*api.ClusterTemplate))
			}
			return served
		},
		columns: []column[*api.ClusterTemplate]{
			nameColumn[*api.ClusterTemplate](),
			{name: "Version", cell: func(t *api.ClusterTemplate) string { return t.Spec.Cluster.Version }},
			{name: "Revision", cell: func(t *api.ClusterTemplate) string { return strconv.FormatInt(t.Status.Revision, 10) }},
			{name: "Updated", cell: func(t *api.ClusterTemplate) string { return fmt.Sprintf("%d/%d", t.Status.Updated, t.Status.Clusters) }},
			{name: "Status", cell: func(t *api.ClusterTemplate) string { return rolledOut(t).Reason }},
			{name: "Wave", cell: func(t *api.ClusterTemplate) string { return t.Status.Wave }},
			ageColumn[*api.ClusterTemplate](),
			{name: "Message", wide: true, cell: func(t *api.ClusterTemplate) string { return rolledOut(t).Message }},
		},
	}
}

// guardTemplateUse has a new Cluster get the revision that is due at the store's head, where its template may just have changed.
func guardTemplateUse(served *endpoint, backing *storage.Storage) {
	admit := backing.Admit
	backing.Admit = func(ctx context.Context, tx *store.Tx, before, after store.Object) error {
		cluster, _ := after.(*api.Cluster)
		if before == nil && cluster.Spec.Template != "" && effective.ForNewcomer(tx, cluster, true) != record.PinnedBy(tx, cluster) {
			effective.Resolve(tx, cluster, nil)
			if faults := append(cluster.Validate(), manifest.KubeletFaults(cluster)...); len(faults) > 0 {
				return apierrors.NewInvalid(api.GroupVersion.WithKind("Cluster").GroupKind(), cluster.Name, firstFaults(faults))
			}
		}
		return admit(ctx, tx, before, after)
	}
	// Helm, Argo CD and Flux choose the order of their writes, so a template may come after its clusters.
	served.BeginCreate = func(_ context.Context, created runtime.Object, _ *metav1.CreateOptions) (registry.FinishFunc, error) {
		return func(ctx context.Context, success bool) {
			cluster := created.(*api.Cluster)
			if name := cluster.Spec.Template; success && name != "" && record.Templates.Get(backing.Store.Snapshot(), name) == nil {
				warning.AddWarning(ctx, "", fmt.Sprintf("cluster %q waits for template %q, which the site lacks; `muster get clustertemplates` lists those that it has", cluster.Name, name))
			}
		}, nil
	}
}
