package apiserver

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/warning"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/admission"
	"github.com/muster/muster/internal/manager/apiserver/storage"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

// volumeGuard is the Clusters' endpoint. It takes a request's order to erase volumes to admission,
// and says beforehand, in dry runs too, which hosts a write sends away.
type volumeGuard struct {
	*endpoint
	records *store.Store
}

func guardVolumes(served *endpoint, backing *storage.Storage) rest.Storage {
	g, admit := volumeGuard{endpoint: served, records: backing.Store}, backing.Admit
	backing.Admit = func(ctx context.Context, tx *store.Tx, before, after store.Object) error {
		if err := admit(ctx, tx, before, after); err != nil {
			return err
		}
		old, _ := before.(*api.Cluster)
		updated, _ := after.(*api.Cluster)
		return admission.AdmitVolumes(tx, route.EraseOrder(ctx), old, updated)
	}
	served.BeginUpdate = func(ctx context.Context, updated, old runtime.Object, _ *metav1.UpdateOptions) (registry.FinishFunc, error) {
		view := g.records.Snapshot()
		return func(ctx context.Context, success bool) {
			if success {
				warn(ctx, view, old.(*api.Cluster), updated.(*api.Cluster))
			}
		}, nil
	}
	return g
}

func warn(ctx context.Context, view store.View, before, after *api.Cluster) {
	for _, text := range admission.VolumeWarnings(view, route.EraseOrder(ctx), before, after) {
		warning.AddWarning(ctx, "", text)
	}
}

// checkDeletion is for dry runs, which never reach a transaction, and for the warning.
func (g volumeGuard) checkDeletion(ctx context.Context, old runtime.Object) error {
	view, cluster := g.records.Snapshot(), old.(*api.Cluster)
	if err := cmp.Or(g.check(cluster, nil), admission.CheckVolumes(view, route.EraseOrder(ctx), cluster, nil)); err != nil {
		return err
	}
	warn(ctx, view, cluster, nil)
	return nil
}

func (g volumeGuard) Delete(ctx context.Context, name string, validate rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	return g.endpoint.Delete(ctx, name, both(validate, g.checkDeletion), options)
}

func (g volumeGuard) DeleteCollection(ctx context.Context, validate rest.ValidateObjectFunc, options *metav1.DeleteOptions,
	selection *internalversion.ListOptions,
) (runtime.Object, error) {
	return g.endpoint.DeleteCollection(ctx, both(validate, g.checkDeletion), options, selection)
}
