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

// Notice implements controller.Reconciler.
func (r *Reconciler) Notice(view *store.Snapshot, change store.Change, queue controller.Queue) {
	for _, app := range plan.AppsTouchedBy(view, change) {
		queue.Add(store.Key(app.Namespace, app.Spec.Cluster))
	}
	var allocation *record.Allocation
	switch object := change.Object().(type) {
	case *api.Cluster:
		queue.Add(change.Key)
	case *record.Allocation:
		queue.Add(object.Cluster)
	case *record.Observation:
		allocation = record.Allocations.Get(view, change.Key)
	case *api.Host:
		allocation, _ = record.HolderOf(view, change.Key)
	}
	if allocation != nil && record.Publications.Get(view, allocation.Name) != nil {
		queue.Add(allocation.Cluster)
	}
}

// Reconcile implements controller.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, key string, queue controller.Queue) error {
	s := newSurvey(r.Store.Snapshot(), key)
	if s.nextPublication(time.Now()) != nil {
		if err := r.Store.Update(ctx, func(tx *store.Tx) error {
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
		if next != nil && equality.Semantic.DeepEqual(old, next) {
			continue
		}
		failures = append(failures, r.Store.Update(ctx, func(tx *store.Tx) error {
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
