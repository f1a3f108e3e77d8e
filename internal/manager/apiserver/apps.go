package apiserver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

func apps(records *store.Store) kind {
	ready := func(a *api.App) metav1.Condition { return condition(a.Status.Conditions, api.AppReady) }
	cluster := func(a *api.App) string { return a.Spec.Cluster }
	return &resource[*api.App]{
		version: api.GroupVersion, table: record.Apps, list: &api.AppList{}, namespaced: true, categories: []string{"all"},
		prepare: func(_ context.Context, app, old *api.App) { prepareApp(records.Snapshot(), app, old) },
		validate: func(app, old *api.App) field.ErrorList {
			if old == nil {
				return app.Validate()
			}
			return app.ValidateUpdate(old)
		},
		selectable: map[string]func(*api.App) string{"spec.cluster": cluster},
		columns: []column[*api.App]{
			nameColumn[*api.App](),
			{name: "Cluster", cell: cluster},
			{name: "Ready", cell: func(a *api.App) string { return string(cmp.Or(ready(a).Status, metav1.ConditionUnknown)) }},
			{name: "Status", cell: func(a *api.App) string { return ready(a).Reason }},
			{name: "Pods", cell: func(a *api.App) string { return fmt.Sprintf("%d/%d", a.Status.ReadyReplicas, a.Spec.ReplicaCount()) }},
			{name: "Published", cell: published},
			ageColumn[*api.App](),
			{name: "Message", wide: true, cell: func(a *api.App) string { return ready(a).Message }},
		},
	}
}

// prepareApp gives a new App the finalizer, and keeps an update from dropping it by accident.
// Once the App is deleted, a user may remove it: the order to remove its objects does not depend on it.
func prepareApp(view store.View, app, old *api.App) {
	if old == nil && view.Format() >= record.FleetFormat {
		app.Status.ObservedGeneration = api.NotObserved
	}
	if (old == nil || old.DeletionTimestamp == nil) && !slices.Contains(app.Finalizers, api.FinalizerRemove) {
		app.Finalizers = append(app.Finalizers, api.FinalizerRemove)
	}
}

func published(app *api.App) string {
	var addresses []string
	for _, endpoint := range app.Status.Endpoints {
		if dialled := endpoint.Dialled() + "/" + string(endpoint.Protocol); (endpoint.Scope == api.ScopeSite || endpoint.Host != "") && !slices.Contains(addresses, dialled) {
			addresses = append(addresses, dialled)
		}
	}
	return strings.ReplaceAll(text.List(addresses), ", ", ",")
}
