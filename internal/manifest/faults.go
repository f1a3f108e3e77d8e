package manifest

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const mostFaults = 100

// Faults returns each value in JSON that its field cannot take, with what to write instead. A decoder stops at the first,
// and seldom says where. model points to a value of the resource's type. The JSON may be partial, like a merge patch,
// and unknown fields are passed over.
func Faults(model any, encoded []byte) field.ErrorList { return FaultsAt(model, "", encoded) }

// FaultsAt is Faults for the value that a JSON patch puts at a pointer, such as /spec/workers/0.
func FaultsAt(model any, pointer string, encoded []byte) field.ErrorList {
	t, path := locate(model, pointer)
	_, isSecret := model.(*corev1.Secret)
	return faultsOf(t, path, encoded, isSecret)
}

func faultsOf(t reflect.Type, path *field.Path, encoded []byte, hideValues bool) field.ErrorList {
	if fault := costly(t, path, encoded); fault != nil {
		if path == nil && fault.Field == path.String() {
			fault.Field = ""
		}
		return field.ErrorList{fault}
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	if decoder.UseNumber(); decoder.Decode(&value) != nil {
		return nil
	}
	w := walk{hideValues: hideValues}
	w.visit(t, path, value)
	return w.faults
}

// locate returns the type and the path of what a JSON pointer names. The type is nil if the model has no such field.
func locate(model any, pointer string) (t reflect.Type, path *field.Path) {
	t = reflect.TypeOf(model)
	for _, step := range strings.Split(pointer, "/")[1:] {
		if t, path = descend(t, path, strings.NewReplacer("~1", "/", "~0", "~").Replace(step)); t == nil {
			break
		}
	}
	return t, path
}

type walk struct {
	hideValues bool
	faults     field.ErrorList
}

func (w *walk) visit(t reflect.Type, path *field.Path, value any) {
	if value == nil || t == nil || len(w.faults) == mostFaults {
		return
	}
	t = pointee(t)
	items, isList := value.([]any)
	entries, isMapping := value.(map[string]any)
	switch {
	case isLeaf(t):
		if encoded, _ := json.Marshal(value); json.Unmarshal(encoded, reflect.New(t).Interface()) != nil {
			w.refuse(t, path, value)
		}
	case t.Kind() == reflect.Slice && isList:
		for i, item := range items {
			w.visit(t.Elem(), path.Index(i), item)
		}
	case t.Kind() != reflect.Slice && isMapping:
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			// A strategic merge patch has its directives among the keys.
			if !strings.HasPrefix(key, "$") {
				inner, at := descend(t, path, key)
				w.visit(inner, at, entries[key])
			}
		}
	default:
		w.refuse(t, path, value)
	}
}

func (w *walk) refuse(t reflect.Type, path *field.Path, value any) {
	fault := &field.Error{Type: field.ErrorTypeTypeInvalid, BadValue: field.OmitValueType{}}
	if path != nil {
		fault.Field = path.String()
	}
	fault.Detail = advice(t, fault.Field, value)
	switch value.(type) {
	case string, json.Number, bool:
		if encoded, _ := json.Marshal(value); !w.hideValues && len(encoded) <= 80 {
			fault.BadValue = value
		}
	}
	w.faults = append(w.faults, fault)
}

func pointee(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// isLeaf reports whether a type is decoded as a whole.
func isLeaf(t reflect.Type) bool {
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) || t == reflect.TypeFor[[]byte]() {
		return true
	}
	return t.Kind() != reflect.Struct && t.Kind() != reflect.Map && t.Kind() != reflect.Slice
}

// descend returns the type and the path of a field, an entry or an item. The type is nil if there is none.
func descend(t reflect.Type, path *field.Path, step string) (reflect.Type, *field.Path) {
	switch t = pointee(t); {
	case isLeaf(t):
		return nil, nil
	case t.Kind() == reflect.Map:
		return t.Elem(), path.Key(step)
	case t.Kind() == reflect.Slice:
		if i, err := strconv.Atoi(step); err == nil {
			return t.Elem(), path.Index(i)
		}
		return t.Elem(), path.Key(step)
	}
	for declared := range t.Fields() {
		name, _, _ := strings.Cut(declared.Tag.Get("json"), ",")
		if name == "" && declared.Anonymous {
			if inner, at := descend(declared.Type, path, step); inner != nil {
				return inner, at
			}
		} else if name == step && name != "" && name != "-" {
			return declared.Type, path.Child(name)
		}
	}
	return nil, nil
}
