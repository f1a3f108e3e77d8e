package api

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// A path names a field of a ClusterSpec by its names in JSON, with dots between them, and a group of workers by its name:
// workers.general.count. It ends at a field that has no parts. That is any but a plain struct and the list of workers.

// specField is a field of a struct, or of one that it embeds.
// +kubebuilder:object:generate=false
type specField struct {
	name  string
	index []int
}

var knownFields sync.Map

func fieldsOf(t reflect.Type) (fields []specField) {
	if known, found := knownFields.Load(t); found {
		return known.([]specField)
	}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			fields = append(fields, specField{name, field.Index})
		}
	}
	knownFields.Store(t, fields)
	return fields
}

var workersType = reflect.TypeFor[[]WorkerGroup]()

func hasParts(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]())
}

// isMergedList reports whether a Cluster's list adds to its template's. Any other replaces it.
func isMergedList(t reflect.Type) bool {
	return slices.Contains([]reflect.Type{workersType, reflect.TypeFor[[]Manifest](), reflect.TypeFor[[]File](), reflect.TypeFor[[]RuntimeHandler]()}, t)
}

func isEmpty(value reflect.Value) bool {
	if kind := value.Kind(); kind == reflect.Slice || kind == reflect.Map {
		return value.Len() == 0
	}
	if amount, is := value.Interface().(interface{ IsZero() bool }); is && value.Kind() != reflect.Pointer {
		return amount.IsZero()
	}
	return value.IsZero()
}

func childPath(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

// typeAt returns nil if the steps are no path.
func typeAt(steps []string) reflect.Type {
	t := reflect.TypeFor[ClusterSpec]()
	for _, step := range steps {
		if t == workersType {
			t = t.Elem()
			continue
		}
		if !hasParts(t) {
			return nil
		}
		i := slices.IndexFunc(fieldsOf(t), func(f specField) bool { return f.name == step })
		if i < 0 {
			return nil
		}
		t = t.FieldByIndex(fieldsOf(t)[i].index).Type
	}
	return t
}

// eachField visits the fields below a value that have no parts.
func eachField(value reflect.Value, path string, visit func(path string, value reflect.Value)) {
	switch {
	case value.Type() == workersType:
		for _, group := range value.Seq2() {
			eachField(group, childPath(path, nameOf(group)), visit)
		}
	case hasParts(value.Type()):
		for _, field := range fieldsOf(value.Type()) {
			eachField(value.FieldByIndex(field.index), childPath(path, field.name), visit)
		}
	default:
		visit(path, value)
	}
}

func nameOf(item reflect.Value) string { return item.FieldByName("Name").String() }

// IsLocked reports whether a path is among the locked ones, or below one.
func IsLocked(locked []string, path string) bool {
	// autoscale would take the place of a locked count.
	if group, scales := strings.CutSuffix(path, ".autoscale"); scales && slices.Contains(locked, group+".count") {
		return true
	}
	return slices.ContainsFunc(locked, func(lock string) bool {
		rest, within := strings.CutPrefix(path, lock)
		return within && (rest == "" || rest[0] == '.')
	})
}

// Settings returns the JSON of each field that a spec sets, by its path. zeros are as in TemplatePin.
func (s *ClusterSpec) Settings(zeros []string) map[string]string {
	settings := map[string]string{}
	eachField(reflect.ValueOf(s).Elem(), "", func(path string, value reflect.Value) {
		if !isEmpty(value) {
			encoded, _ := json.Marshal(value.Addr().Interface())
			settings[path] = string(encoded)
		} else if slices.Contains(zeros, path) {
			settings[path] = zeroOf(value.Type())
		}
	})
	return settings
}

// EachSecretName calls visit with every name of a Secret in the spec, which it may change.
func (s *ClusterSpec) EachSecretName(visit func(name *string)) {
	for i := range s.Manifests {
		visit(&s.Manifests[i].Secret)
	}
	for i := range s.Files {
		visit(&s.Files[i].Secret)
	}
	var refs []*SecretRef
	if s.Proxy != nil {
		refs = append(refs, s.Proxy.AuthRef)
	}
	for _, registry := range s.Registries {
		refs = append(refs, registry.CARef, registry.AuthRef)
	}
	for _, ref := range refs {
		if ref != nil {
			visit(&ref.Name)
		}
	}
}

// CopyMark stands between a Secret's name and an ID, where an effective spec names the copy that a template's revision has of it.
const CopyMark = "@"

// IsTemplateSecret reports whether a name is that of such a copy.
func IsTemplateSecret(name string) bool { return strings.Contains(name, CopyMark) }
