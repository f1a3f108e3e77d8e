// Package app follows each App.
package app

import (
	"context"

	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/store"
)

// Reconciler is keyed by the key of the Cluster that Apps name.
type Reconciler struct {
	Store *store.Store
}

// Notice implements controller.Reconciler.
func (r *Reconciler) Notice(*store.Snapshot, store.Change, controller.Queue) {}

// Reconcile implements controller.Reconciler.
func (r *Reconciler) Reconcile(context.Context, string, controller.Queue) error { return nil }
