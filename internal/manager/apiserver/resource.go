package apiserver

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	k8sstorage "k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/names"

	"github.com/muster/muster/internal/manager/admission"
	"github.com/muster/muster/internal/manager/apiserver/storage"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// object is a pointer to a served type.
type object interface {
	comparable
	runtime.Object
	store.Object
}

// resource describes one served kind. Its plural is the table's name. If the type has a field Status, users cannot
// write it; if it has a field Spec, metadata.generation counts its changes.
type resource[P object] struct {
	version    schema.GroupVersion
	table      store.Table[P]
	list       runtime.Object
	namespaced bool
	// readOnly kinds are written by managers alone, and need no validate.
	readOnly   bool
	shortNames []string
	categories []string
	columns    []column[P]
	// selectable are the fields that selectors may name, besides the name and the namespace.
	selectable map[string]func(P) string
	// prepare, if set, completes what a user sent. For it and for validate, old is nil on creation.
	prepare  func(ctx context.Context, object, old P)
	validate func(object, old P) field.ErrorList
	imply    func(storage.Reader) storage.Reader
	// guard, if set, wraps the endpoint, and may add to what its storage admits.
	guard func(*endpoint, *storage.Storage) rest.Storage
}

// kind is a resource of any type.
type kind interface {
	groupResource() schema.GroupResource
	register(*runtime.Scheme) error
	serve(*runtime.Scheme, serializer.CodecFactory, *store.Store, admission.RuleSet) rest.Storage
}

func (r *resource[P]) groupResource() schema.GroupResource {
	return r.version.WithResource(r.table.Name).GroupResource()
}

func (r *resource[P]) kindName() string { return reflect.TypeFor[P]().Elem().Name() }

func (r *resource[P]) newObject() runtime.Object { return r.table.New().(P) }

func (r *resource[P]) register(scheme *runtime.Scheme) error {
	// There is one version, so its types also serve as the internal ones that the library converts through.
	scheme.AddKnownTypes(r.version, r.newObject(), r.list)
	scheme.AddKnownTypes(schema.GroupVersion{Group: r.version.Group, Version: runtime.APIVersionInternal}, r.newObject(), r.list)

	known := r.fieldsOf(r.table.New().(P))
	return scheme.AddFieldLabelConversionFunc(r.version.WithKind(r.kindName()), func(label, value string) (string, string, error) {
		if !known.Has(label) {
			return "", "", fmt.Errorf("%s cannot be selected by %q; use %s", r.table.Name, label, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		return label, value, nil
	})
}

func (r *resource[P]) fieldsOf(object P) fields.Set {
	set := fields.Set{"metadata.name": object.GetName(), "metadata.namespace": object.GetNamespace()}
	for name, value := range r.selectable {
		set[name] = value(object)
	}
	return set
}

func (r *resource[P]) predicate(label labels.Selector, selector fields.Selector) k8sstorage.SelectionPredicate {
	return k8sstorage.SelectionPredicate{Label: label, Field: selector, GetAttrs: func(o runtime.Object) (labels.Set, fields.Set, error) {
		if selector.Empty() {
			return o.(P).GetLabels(), nil, nil
		}
		return o.(P).GetLabels(), r.fieldsOf(o.(P)), nil
	}}
}

func (r *resource[P]) serve(scheme *runtime.Scheme, codecs serializer.CodecFactory, records *store.Store, rules admission.RuleSet) rest.Storage {
	backing := &storage.Storage{
		Store: records, Kind: r.table.Kind, Imply: r.imply,
		Audience: func(ctx context.Context) storage.Audience { return auth.CallerOf(ctx) },
		Admit: func(ctx context.Context, tx *store.Tx, before, after store.Object) error {
			return rules.Admit(tx, auth.CallerOf(ctx).Role, r.table.Kind, before, after)
		},
	}
	keyOf := registry.NoNamespaceKeyFunc
	if r.namespaced {
		keyOf = registry.NamespaceKeyFunc
	}
	strategy := strategy[P]{resource: r, ObjectTyper: scheme, NameGenerator: names.SimpleNameGenerator}
	served := &endpoint{
		shortNames: r.shortNames, categories: r.categories,
		check: func(before, after store.Object) error {
			return rules.Check(records.Snapshot(), r.table.Kind, before, after)
		},
		Store: &registry.Store{
			NewFunc:                   r.newObject,
			NewListFunc:               r.list.DeepCopyObject,
			DefaultQualifiedResource:  r.groupResource(),
			SingularQualifiedResource: r.version.WithResource(strings.ToLower(r.kindName())).GroupResource(),
			KeyRootFunc: func(ctx context.Context) string {
				if r.namespaced {
					return registry.NamespaceKeyRootFunc(ctx, backing.Prefix())
				}
				return backing.Prefix()
			},
			KeyFunc:                 func(ctx context.Context, name string) (string, error) { return keyOf(ctx, backing.Prefix(), name) },
			ObjectNameFunc:          func(o runtime.Object) (string, error) { return o.(P).GetName(), nil },
			PredicateFunc:           r.predicate,
			CreateStrategy:          strategy,
			UpdateStrategy:          strategy,
			DeleteStrategy:          strategy,
			ResetFieldsStrategy:     strategy,
			TableConvertor:          table[P](r.columns),
			DeleteCollectionWorkers: 16,
			Storage:                 registry.DryRunnableStorage{Storage: backing, Codec: codecs.LegacyCodec(r.version)},
		},
	}
	if r.table.Kind == record.Tenants.Kind {
		served.BeginCreate = warnOfHandover(records)
	}
	if r.readOnly {
		return readOnly{served}
	}
	if r.guard != nil {
		return r.guard(served, backing)
	}
	return served
}
