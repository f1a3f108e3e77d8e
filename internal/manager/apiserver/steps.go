package apiserver

import (
	"context"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/muster/muster/internal/manager/apiserver/storage"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// displayedEndpoint serves a kind that has a storage.Display. A watch may give such an object a resourceVersion that is later
// than its own. It was the same object at that revision, so a write on condition of it goes through.
type displayedEndpoint struct {
	*endpoint
	records *store.Store
}

func withDisplay(display storage.Display) func(*endpoint, *storage.Storage) rest.Storage {
	return func(served *endpoint, backing *storage.Storage) rest.Storage {
		backing.Display = display
		return displayedEndpoint{served, backing.Store}
	}
}

// ownVersion returns the stored object's resourceVersion if it was current at the given one, and otherwise the given one.
func (e displayedEndpoint) ownVersion(stored runtime.Object, given string) string {
	own, view := stored.(store.Object).GetResourceVersion(), e.records.Snapshot()
	since := revisionOf(own)
	// A restore leaps over the revisions that were lost, at which the object may have been different.
	if restore := record.Restores.Get(view, record.SiteName); restore != nil {
		since = max(since, revisionOf(restore.ResourceVersion))
	}
	if read := revisionOf(given); own != "" && since <= read && read <= view.Revision() {
		return own
	}
	return given
}

// revisionOf returns 0 for a resourceVersion that is no number.
func revisionOf(resourceVersion string) uint64 {
	revision, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return revision
}

func (e displayedEndpoint) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, validateCreate rest.ValidateObjectFunc,
	validateUpdate rest.ValidateObjectUpdateFunc, allowCreate bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	info = rest.WrapUpdatedObjectInfo(info, func(_ context.Context, updated, old runtime.Object) (runtime.Object, error) {
		object := updated.(store.Object)
		object.SetResourceVersion(e.ownVersion(old, object.GetResourceVersion()))
		return updated, nil
	})
	return e.endpoint.Update(ctx, name, info, validateCreate, validateUpdate, allowCreate, options)
}

func (e displayedEndpoint) Delete(ctx context.Context, name string, validate rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	if options.Preconditions != nil && options.Preconditions.ResourceVersion != nil {
		stored, err := e.Get(ctx, name, &metav1.GetOptions{})
		if err != nil {
			return nil, false, err
		}
		options = options.DeepCopy()
		*options.Preconditions.ResourceVersion = e.ownVersion(stored, *options.Preconditions.ResourceVersion)
	}
	return e.endpoint.Delete(ctx, name, validate, options)
}
