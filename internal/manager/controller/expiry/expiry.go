// Package expiry removes what has had its time: join tokens, events and kubeconfigs.
package expiry

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

const eventLifetime = 24 * time.Hour

// Reconciler is keyed by kind and key.
type Reconciler struct {
	Store *store.Store
}

// Declare implements controller.Reconciler.
func (r *Reconciler) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "expiry", Workers: 8, Held: controller.Never,
		Reads: []controller.Input{
			{Kinds: []*store.Kind{record.Tokens.Kind, record.Events.Kind}, Notice: func(_ *store.Snapshot, change store.Change, queue controller.Queue) {
				if at, expires := expiryOf(change.After); expires {
					queue.AddAfter(change.Kind.Name+":"+change.Key, time.Until(at))
				}
			}},
		},
		Owns: []*store.Kind{record.Tokens.Kind, record.Events.Kind},
	}
}

func expiryOf(object store.Object) (at time.Time, expires bool) {
	switch object := object.(type) {
	case *record.Token:
		return object.Expires.Time, true
	case *corev1.Event:
		if object.LastTimestamp.After(object.CreationTimestamp.Time) {
			return object.LastTimestamp.Add(eventLifetime), true
		}
		return object.CreationTimestamp.Add(eventLifetime), true
	}
	return at, false
}

// Reconcile implements controller.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, key string, queue controller.Queue) error {
	kind := record.Events.Kind
	kindName, recordKey, _ := strings.Cut(key, ":")
	if kindName == record.Tokens.Name {
		kind = record.Tokens.Kind
	}
	return r.Store.Decide(ctx, func(tx *store.Tx) error {
		if at, expires := expiryOf(tx.Get(kind, recordKey)); expires && time.Until(at) > 0 {
			queue.AddAfter(key, time.Until(at))
		} else {
			tx.Delete(kind, recordKey)
		}
		return nil
	})
}
