package apiserver

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/muster/muster/internal/manager/auth/meter"
	"github.com/muster/muster/internal/manager/store"
)

// endpoint is the generic registry, with admission and metering for dry runs: those never reach the storage, which otherwise does both.
// It takes the place of the library's admission plugins, of which none is configured.
type endpoint struct {
	*registry.Store

	shortNames, categories []string
	check                  func(before, after store.Object) error
	// vet, if set, is a check that is too slow for the transaction. old is nil on creation.
	vet func(updated, old runtime.Object) error
}

func (e *endpoint) ShortNames() []string { return e.shortNames }

func (e *endpoint) Categories() []string { return e.categories }

func (e *endpoint) checkCreate(ctx context.Context, created runtime.Object) error {
	return meter.Of(ctx).Work(ctx, func() error { return e.check(nil, created.(store.Object)) })
}

func (e *endpoint) checkUpdate(ctx context.Context, updated, old runtime.Object) error {
	return meter.Of(ctx).Work(ctx, func() error {
		if err := e.checkWrite(ctx, updated, old); err != nil {
			return err
		}
		return e.check(old.(store.Object), updated.(store.Object))
	})
}

func (e *endpoint) checkDelete(ctx context.Context, old runtime.Object) error {
	return meter.Of(ctx).Work(ctx, func() error { return e.check(old.(store.Object), nil) })
}

// meteredPatch charges a dry run as the storage charges an update.
type meteredPatch struct{ rest.UpdatedObjectInfo }

func (p meteredPatch) UpdatedObject(ctx context.Context, old runtime.Object) (updated runtime.Object, err error) {
	if err := meter.Of(ctx).Write(store.SizeOf(old.(store.Object))); err != nil {
		return nil, err
	}
	err = meter.Of(ctx).Work(ctx, func() (err error) {
		updated, err = p.UpdatedObjectInfo.UpdatedObject(ctx, old)
		return err
	})
	return updated, err
}

func (e *endpoint) checkWrite(ctx context.Context, updated, old runtime.Object) error {
	if err := checkCounts(ctx, updated, old); err != nil || e.vet == nil {
		return err
	}
	return e.vet(updated, old)
}

func (e *endpoint) checkNew(ctx context.Context, created runtime.Object) error {
	return e.checkWrite(ctx, created, nil)
}

// both runs the library's own check, which for a create by update is authorisation, and then ours.
func both(first, second rest.ValidateObjectFunc) rest.ValidateObjectFunc {
	return func(ctx context.Context, object runtime.Object) error {
		if err := first(ctx, object); err != nil {
			return err
		}
		return second(ctx, object)
	}
}

func (e *endpoint) Create(ctx context.Context, created runtime.Object, validate rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	validate = both(validate, e.checkNew)
	if len(options.DryRun) > 0 {
		validate = both(validate, e.checkCreate)
	}
	return e.Store.Create(ctx, created, validate, options)
}

func (e *endpoint) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, validateCreate rest.ValidateObjectFunc,
	_ rest.ValidateObjectUpdateFunc, allowCreate bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	validateCreate = both(validateCreate, e.checkNew)
	validateUpdate := e.checkWrite
	info = checkedMeta{info, schema.GroupKind{Group: e.DefaultQualifiedResource.Group, Kind: reflect.TypeOf(e.New()).Elem().Name()}}
	if len(options.DryRun) > 0 {
		validateCreate, validateUpdate = both(validateCreate, e.checkCreate), e.checkUpdate
		info = meteredPatch{info}
	}
	return e.Store.Update(ctx, name, info, validateCreate, validateUpdate, allowCreate, options)
}

func (e *endpoint) Delete(ctx context.Context, name string, validate rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	if len(options.DryRun) > 0 {
		validate = both(validate, e.checkDelete)
	}
	return e.Store.Delete(ctx, name, validate, options)
}

func (e *endpoint) DeleteCollection(ctx context.Context, validate rest.ValidateObjectFunc, options *metav1.DeleteOptions,
	selection *internalversion.ListOptions,
) (runtime.Object, error) {
	if len(options.DryRun) > 0 {
		validate = both(validate, e.checkDelete)
	}
	return e.Store.DeleteCollection(ctx, validate, options, selection)
}

// readOnly hides the methods that write, so that discovery offers only get, list and watch.
type readOnly struct{ reading }

type reading interface {
	rest.Storage
	rest.Scoper
	rest.SingularNameProvider
	rest.ShortNamesProvider
	rest.Getter
	rest.Lister
	rest.Watcher
}
