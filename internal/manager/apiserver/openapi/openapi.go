// Package openapi describes Go types to k8s.io/apiserver by reflection, so that no generated code can drift from them.
// `kubectl explain`, client-side patches and server-side apply all work from these descriptions.
package openapi

import (
	"encoding/json"
	"io/fs"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// Models describes every type of a scheme, and those that they contain.
type Models struct {
	roots    []reflect.Type
	kinds    map[string][]any
	comments comments
}

// New describes a scheme's types. sources are the Go files whose comments describe those that lack a SwaggerDoc method.
func New(scheme *runtime.Scheme, sources fs.FS) (*Models, error) {
	comments, err := readComments(sources)
	if err != nil {
		return nil, err
	}
	m := &Models{
		roots:    []reflect.Type{reflect.TypeFor[version.Info](), reflect.TypeFor[metav1.Patch]()},
		kinds:    map[string][]any{},
		comments: comments,
	}
	for gvk, t := range scheme.AllKnownTypes() {
		if gvk.Version == runtime.APIVersionInternal {
			continue
		}
		m.roots = append(m.roots, t)
		m.kinds[nameOf(t)] = append(m.kinds[nameOf(t)], map[string]any{"group": gvk.Group, "version": gvk.Version, "kind": gvk.Kind})
	}
	for _, kinds := range m.kinds {
		slices.SortFunc(kinds, func(a, b any) int {
			return strings.Compare(a.(map[string]any)["group"].(string), b.(map[string]any)["group"].(string))
		})
	}
	return m, nil
}

func nameOf(t reflect.Type) string { return util.GetCanonicalTypeName(reflect.New(t).Interface()) }

// Name returns the published name of a definition, and the kinds that it stands for.
func (m *Models) Name(name string) (string, spec.Extensions) {
	var extensions spec.Extensions
	if kinds := m.kinds[name]; kinds != nil {
		extensions = spec.Extensions{"x-kubernetes-group-version-kind": kinds}
	}
	if strings.Contains(name, "/") {
		name = util.ToRESTFriendlyName(name)
	}
	return name, extensions
}

// Definitions is a common.GetOpenAPIDefinitions.
func (m *Models) Definitions(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
	b := builder{comments: m.comments, ref: ref, definitions: map[string]common.OpenAPIDefinition{}}
	for _, t := range m.roots {
		b.define(t)
	}
	return b.definitions
}

type builder struct {
	comments    comments
	ref         common.ReferenceCallback
	definitions map[string]common.OpenAPIDefinition
}

// scalar is a struct that encodes as something else, such as a time or a quantity.
type scalar interface {
	OpenAPISchemaType() []string
	OpenAPISchemaFormat() string
}

func (b *builder) define(t reflect.Type) string {
	name := nameOf(t)
	if _, known := b.definitions[name]; known {
		return name
	}
	b.definitions[name] = common.OpenAPIDefinition{}
	schema := typed("object", "")
	schema.Description = b.comments.of(t)[""]
	var dependencies []string
	switch value := reflect.New(t).Interface().(type) {
	case scalar:
		schema.Type, schema.Format = value.OpenAPISchemaType(), value.OpenAPISchemaFormat()
	case json.Unmarshaler:
		// Its fields say nothing about its JSON.
	default:
		dependencies = b.addFields(&schema, t)
	}
	b.definitions[name] = common.OpenAPIDefinition{Schema: schema, Dependencies: dependencies}
	return name
}

// addFields returns the names of the definitions that the fields refer to.
func (b *builder) addFields(schema *spec.Schema, t reflect.Type) (dependencies []string) {
	descriptions := b.comments.of(t)
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous {
			dependencies = append(dependencies, b.addFields(schema, field.Type)...)
		}
		if name == "" || name == "-" {
			continue
		}
		property := b.schemaOf(field.Type)
		property.Description = descriptions[name]
		if field.Type.Kind() == reflect.Slice && field.Type.Elem().Kind() != reflect.Uint8 {
			addListSemantics(&property, field.Tag)
		}
		schema.SetProperty(name, property)
		if !strings.Contains(options, "omit") && field.Tag.Get("optional") == "" {
			schema.Required = append(schema.Required, name)
		}
		if inner := innermost(field.Type); inner.Kind() == reflect.Struct {
			dependencies = append(dependencies, nameOf(inner))
		}
	}
	return dependencies
}

func innermost(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	return t
}

func addListSemantics(list *spec.Schema, tag reflect.StructTag) {
	listType := "atomic"
	if strategy := tag.Get("patchStrategy"); strategy != "" {
		listType = "set"
		list.AddExtension("x-kubernetes-patch-strategy", strategy)
	}
	if key := tag.Get("patchMergeKey"); key != "" {
		listType = "map"
		list.AddExtension("x-kubernetes-patch-merge-key", key)
		list.AddExtension("x-kubernetes-list-map-keys", []any{key})
	}
	list.AddExtension("x-kubernetes-list-type", listType)
}

func (b *builder) schemaOf(t reflect.Type) spec.Schema {
	switch t.Kind() {
	case reflect.Pointer:
		return b.schemaOf(t.Elem())
	case reflect.Struct:
		return spec.Schema{SchemaProps: spec.SchemaProps{Ref: b.ref(b.define(t))}}
	case reflect.Map:
		values := b.schemaOf(t.Elem())
		return *spec.MapProperty(&values)
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return typed("string", "byte")
		}
		items := b.schemaOf(t.Elem())
		return *spec.ArrayProperty(&items)
	}
	return typed(common.OpenAPITypeFormat(t.Kind().String()))
}

func typed(name, format string) spec.Schema {
	return spec.Schema{SchemaProps: spec.SchemaProps{Type: []string{name}, Format: format}}
}
