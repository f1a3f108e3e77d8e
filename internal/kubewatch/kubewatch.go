// Package kubewatch serves the loops that follow a tenant's cluster through informers, and look at all of it whenever any of it changes.
package kubewatch

import (
	"context"

	"k8s.io/client-go/tools/cache"
)

// Signal holds a token if it has been raised since the last was taken.
type Signal chan struct{}

// NewSignal returns a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never waits.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// OnChange calls changed whenever an object is added, updated or deleted.
func OnChange(informer cache.SharedIndexInformer, changed func()) {
	// It fails only on an informer that has stopped.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { changed() }, UpdateFunc: func(_, _ any) { changed() }, DeleteFunc: func(any) { changed() },
	})
}

// AwaitListed reports whether the informers' first listings finish before ctx ends. Until then an empty cache means nothing.
func AwaitListed(ctx context.Context, informers ...cache.SharedIndexInformer) bool {
	for _, informer := range informers {
		select {
		case <-informer.HasSyncedChecker().Done():
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// List returns an informer's objects, which must not be changed.
func List[T any](informer cache.SharedIndexInformer) (objects []*T) {
	for _, object := range informer.GetIndexer().List() {
		objects = append(objects, object.(*T))
	}
	return objects
}

// Get returns the object of a key, which is namespace/name or a name, or nil. It must not be changed.
func Get[T any](informer cache.SharedIndexInformer, key string) *T {
	object, _, _ := informer.GetIndexer().GetByKey(key)
	found, _ := object.(*T)
	return found
}
