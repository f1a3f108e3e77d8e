package apiserver

import (
	"context"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/storage/names"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/muster/muster/internal/manager/route"
)

// strategy tells the generic registry how a resource is created and updated.
type strategy[P object] struct {
	*resource[P]
	runtime.ObjectTyper
	names.NameGenerator
}

// part returns an object's Spec or Status; the result is not valid if it has none.
func part(object runtime.Object, name string) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName(name)
}

func (s strategy[P]) PrepareForCreate(ctx context.Context, created runtime.Object) {
	route.SetSubject(ctx, created.(P).GetName())
	if status := part(created, "Status"); status.IsValid() {
		status.SetZero()
	}
	// An object that was saved with `get -o yaml` can be created again.
	created.(P).SetResourceVersion("")
	if part(created, "Spec").IsValid() {
		created.(P).SetGeneration(1)
	}
	escapeLastApplied(created.(P), nil)
	if s.prepare != nil {
		var none P
		s.prepare(ctx, created.(P), none)
	}
}

func (s strategy[P]) PrepareForUpdate(ctx context.Context, updated, old runtime.Object) {
	if status := part(updated, "Status"); status.IsValid() {
		status.Set(part(old, "Status"))
	}
	escapeLastApplied(updated.(P), old.(P))
	if s.prepare != nil {
		s.prepare(ctx, updated.(P), old.(P))
	}
	if spec := part(updated, "Spec"); spec.IsValid() && !equality.Semantic.DeepEqual(spec.Interface(), part(old, "Spec").Interface()) {
		updated.(P).SetGeneration(old.(P).GetGeneration() + 1)
	}
}

func (s strategy[P]) Validate(ctx context.Context, created runtime.Object) field.ErrorList {
	var none P
	return firstFaults(slices.Concat(
		unknownFieldErrors(ctx, s.table.Name), s.validate(created.(P), none), validateText(created, none), validateMerged(created.(P), nil)))
}

func (s strategy[P]) ValidateUpdate(ctx context.Context, updated, old runtime.Object) field.ErrorList {
	return firstFaults(slices.Concat(
		unknownFieldErrors(ctx, s.table.Name), s.validate(updated.(P), old.(P)), validateText(updated, old), validateMerged(updated.(P), old.(P))))
}

// GetResetFields keeps server-side apply from giving a user ownership of status.
func (s strategy[P]) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return map[fieldpath.APIVersion]*fieldpath.Set{
		fieldpath.APIVersion(s.version.String()): fieldpath.NewSet(fieldpath.MakePathOrDie("status")),
	}
}

func (s strategy[P]) NamespaceScoped() bool                                          { return s.namespaced }
func (strategy[P]) AllowCreateOnUpdate(context.Context) bool                         { return false }
func (strategy[P]) AllowUnconditionalUpdate(context.Context) bool                    { return true }
func (strategy[P]) Canonicalize(runtime.Object)                                      {}
func (strategy[P]) WarningsOnCreate(context.Context, runtime.Object) []string        { return nil }
func (strategy[P]) WarningsOnUpdate(_ context.Context, _, _ runtime.Object) []string { return nil }
