package manual

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/apiserver/openapi"
)

// foreign says how the types that Muster takes from Kubernetes are written.
var foreign = map[string]string{
	"Condition": "condition", "LabelSelector": "label selector",
	"Quantity": "quantity", "Duration": "duration", "Time": "time", "IntOrString": "integer or string", "RawExtension": "mapping",
}

var apiPackage = reflect.TypeFor[api.Host]().PkgPath()

type apiPage struct {
	strings.Builder
	definitions map[string]common.OpenAPIDefinition
	written     map[reflect.Type]bool
}

// API returns the reference of the resources, in the words that `kubectl explain` prints.
func API() (string, error) {
	scheme := runtime.NewScheme()
	if err := api.AddToScheme(scheme); err != nil {
		return "", err
	}
	models, err := openapi.New(scheme, api.TypeSources)
	if err != nil {
		return "", err
	}
	page := &apiPage{definitions: models.Definitions(func(string) spec.Ref { return spec.Ref{} }), written: map[reflect.Type]bool{}}
	kinds := maps.Clone(scheme.KnownTypes(api.GroupVersion))
	maps.DeleteFunc(kinds, func(_ string, t reflect.Type) bool {
		_, isObject := reflect.New(t).Interface().(metav1.Object)
		return !isObject
	})
	names := slices.Sorted(maps.Keys(kinds))
	fmt.Fprintf(page, "%s# API reference\n\nEach kind has `apiVersion: %s` and Kubernetes' `metadata`. [API behaviour](api-behavior.md) has the rules for reads and writes.\n\n| Kind | |\n|---|---|\n",
		generated, api.GroupVersion)
	for _, name := range names {
		fmt.Fprintf(page, "| [%s](#%s) | %s |\n", name, Anchor(name), cell(page.schemaOf(kinds[name]).Description))
	}
	for _, name := range names {
		page.write(kinds[name], "##")
	}
	return page.String(), nil
}

func (p *apiPage) schemaOf(t reflect.Type) spec.Schema {
	return p.definitions[util.GetCanonicalTypeName(reflect.New(t).Interface())].Schema
}

// write describes a type, and then those in its fields that no earlier type had.
func (p *apiPage) write(t reflect.Type, level string) {
	if t.Kind() != reflect.Struct || t.PkgPath() != apiPackage || p.written[t] {
		return
	}
	p.written[t] = true
	schema := p.schemaOf(t)
	fmt.Fprintf(p, "\n%s %s\n\n%s\n\n| Field | Type | Meaning |\n|---|---|---|\n", level, t.Name(), escaped(schema.Description))
	var inner []reflect.Type
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		property, exists := schema.Properties[name]
		if top := t.Field(field.Index[0]); !exists || (top.Anonymous && top.Type.PkgPath() != apiPackage) {
			continue
		}
		written, element := typeOf(field.Type)
		meaning := property.Description
		if rest, ok := strings.CutPrefix(meaning, field.Name+" "); ok {
			meaning = "`" + name + "` " + rest
		}
		fmt.Fprintf(p, "| `%s` | %s | %s |\n", name, written, cell(meaning))
		inner = append(inner, element)
	}
	for _, element := range inner {
		p.write(element, "###")
	}
}

// typeOf returns how a field's type is written, and the type that is left without pointers, lists and maps.
func typeOf(t reflect.Type) (string, reflect.Type) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		written, element := typeOf(t.Elem())
		return map[reflect.Kind]string{reflect.Slice: "list of ", reflect.Map: "map of "}[t.Kind()] + written, element
	case reflect.Struct:
		if t.PkgPath() == apiPackage {
			return fmt.Sprintf("[%s](#%s)", t.Name(), Anchor(t.Name())), t
		}
		return cmp.Or(foreign[t.Name()], t.Name()), t
	}
	written, _ := common.OpenAPITypeFormat(t.Kind().String())
	return written, t
}
