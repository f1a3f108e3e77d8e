// Package app follows each App. It owns an App's status and finalizer, and each cluster's Publication:
// which Apps the steward is told of, and the numbers of their published ports.
package app

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Reconciler is keyed by the key of the Cluster that Apps name.
type Reconciler struct {
	Store *store.Store
}

// Declare implements controller.Reconciler.
func (r *Reconciler) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "apps", Workers: 16, Held: controller.Never,
		Reads: []controller.Input{
			controller.Keys(clustersOfApps, record.Apps.Kind, record.Secrets.Kind, record.BMCSecrets.Kind),
			controller.SameKey(record.Clusters.Kind).When(hasApps),
			controller.Keys(publisher, record.Allocations.Kind, record.Authorities.Kind, record.Observations.Kind, record.Hosts.Kind),
			controller.Consults(record.TemplateSecrets.Kind, record.ClusterOrders.Kind, record.Releases.Kind, record.StoredOptions.Kind, record.SiteConfigs.Kind, record.SiteSettings.Kind, record.AgentUpgrades.Kind),
		},
		Owns: []*store.Kind{record.Apps.Kind, record.Publications.Kind},
	}
}

func clustersOfApps(view store.View, change store.Change) (keys []string) {
	for _, app := range plan.AppsTouchedBy(view, change) {
		keys = append(keys, store.Key(app.Namespace, app.Spec.Cluster))
	}
	return keys
}

// hasApps reports whether a Cluster's namespace has any App, or the cluster was ever given one.
func hasApps(view store.View, change store.Change) bool {
	for range record.Apps.Prefix(view, change.Object().GetNamespace()+"/") {
		return true
	}
	return record.Publications.Get(view, string(change.Object().GetUID())) != nil
}

// publisher returns the cluster that a record belongs to, if it has been given Apps or has only just got its hosts.
func publisher(view store.View, change store.Change) []string {
	allocation := record.Allocations.Get(view, change.Key)
	if change.Kind == record.Hosts.Kind {
		allocation, _ = record.HolderOf(view, change.Key)
	}
	isNew := change.Before == nil && (change.Kind == record.Allocations.Kind || change.Kind == record.Authorities.Kind)
	if allocation == nil || !isNew && record.Publications.Get(view, allocation.Name) == nil {
		return nil
	}
	return []string{allocation.Cluster}
}

// Reconcile implements controller.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, key string, queue controller.Queue) error {
	s := newSurvey(r.Store.Snapshot(), key)
	if s.nextPublication(time.Now()) != nil {
		if err := r.Store.Decide(ctx, func(tx *store.Tx) error {
			if next := newSurvey(tx, key).nextPublication(time.Now()); next != nil {
				return record.Publications.Put(tx, next)
			}
			return nil
		}); err != nil {
			return err
		}
		s = newSurvey(r.Store.Snapshot(), key)
	}
	// Each App has a transaction of its own: all of them together could pass what the store takes at once.
	var failures []error
	for _, old := range s.apps {
		next := s.nextApp(old)
		if next != nil && s.view.Format() >= record.FleetFormat {
			if wake := conclude(next, time.Now()); !wake.IsZero() {
				queue.AddAfter(key, time.Until(wake))
			}
		}
		if next != nil && equality.Semantic.DeepEqual(old, next) {
			continue
		}
		failures = append(failures, r.Store.Decide(ctx, func(tx *store.Tx) error {
			if now := record.Apps.Get(tx, store.KeyOf(old)); now == nil || now.ResourceVersion != old.ResourceVersion {
				queue.Add(key)
				return nil
			}
			return write(tx, old, next)
		}))
	}
	return errors.Join(failures...)
}

// write deletes the App if next is nil.
func write(tx *store.Tx, old, next *api.App) error {
	if next == nil {
		record.Apps.Delete(tx, store.KeyOf(old))
		return nil
	}
	was, is := meta.FindStatusCondition(old.Status.Conditions, api.AppReady), meta.FindStatusCondition(next.Status.Conditions, api.AppReady)
	routine := slices.Contains([]string{api.ReasonProgressing, api.ReasonWaitingForCluster, api.ReasonDeleting}, is.Reason)
	if !routine && (was == nil || was.Reason != is.Reason) {
		if err := record.AddEvent(tx, "App", next, record.Event{Warning: is.Reason != api.ReasonReady, Reason: is.Reason, Message: is.Message}); err != nil {
			return err
		}
	}
	return record.Apps.Put(tx, next.DeepCopy())
}
