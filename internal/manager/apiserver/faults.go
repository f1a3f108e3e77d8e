package apiserver

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/muster/muster/internal/manager/store"
)

const (
	mostFaults     = 100
	mostFaultBytes = 1024
	// mostMerged bounds the lists in metadata. Merging a patch into one takes time with the square of its length.
	mostMerged = 100
)

// firstFaults bounds a refusal. The library puts its message together in time that grows with the square of its length.
func firstFaults(faults field.ErrorList) field.ErrorList {
	if more := len(faults) - mostFaults; more > 0 {
		faults = append(faults[:mostFaults], &field.Error{
			Type: field.ErrorTypeForbidden, Field: faults[mostFaults].Field, Detail: fmt.Sprintf("%d more faults are not shown; mend these first", more),
		})
	}
	for _, fault := range faults {
		fault.Field, fault.Detail = fmt.Sprintf("%.*s", mostFaultBytes, fault.Field), fmt.Sprintf("%.*s", 4*mostFaultBytes, fault.Detail)
		if len(fault.ErrorBody()) > len(fault.Detail)+mostFaultBytes {
			fault.BadValue = field.OmitValueType{}
		}
	}
	return faults
}

// checkedMeta refuses an update whose metadata has too many faults for the library, which lists those without asking the strategy.
type checkedMeta struct {
	rest.UpdatedObjectInfo
	kind schema.GroupKind
}

func (c checkedMeta) UpdatedObject(ctx context.Context, old runtime.Object) (runtime.Object, error) {
	updated, err := c.UpdatedObjectInfo.UpdatedObject(ctx, old)
	if err != nil {
		return nil, err
	}
	object := updated.(store.Object)
	anyName := func(string, bool) []string { return nil }
	if faults := apivalidation.ValidateObjectMetaAccessor(object, object.GetNamespace() != "", anyName, field.NewPath("metadata")); len(faults) > mostFaults {
		return nil, apierrors.NewInvalid(c.kind, object.GetName(), firstFaults(faults))
	}
	return updated, nil
}

// validateMerged lets a list that is already too long shrink. old is nil on creation.
func validateMerged(object, old store.Object) (faults field.ErrorList) {
	for name, count := range map[string]func(store.Object) int{
		"finalizers":      func(o store.Object) int { return len(o.GetFinalizers()) },
		"ownerReferences": func(o store.Object) int { return len(o.GetOwnerReferences()) },
		"managedFields":   func(o store.Object) int { return len(o.GetManagedFields()) },
	} {
		if is := count(object); is > mostMerged && (old == nil || is > count(old)) {
			faults = append(faults, field.TooMany(field.NewPath("metadata", name), is, mostMerged))
		}
	}
	return faults
}
