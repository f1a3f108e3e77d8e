package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// ErrUnknownFields refuses a write that could not keep what a later build has stored.
var ErrUnknownFields = errors.New("it has fields of a newer Muster, which this change would lose; make it through a manager of that version")

// identityFields say which thing a JSON object describes. The first of them that it has decides.
var identityFields = []string{"uid", "id", "claim", "name", "host", "type"}

// keepUnknown returns the JSON of a record's next version with the fields of the stored one that its Go type lacks.
//
// Such a field belongs to the object around it. It stays while that object does, wherever it moves in a list,
// and it goes when that object is removed or gives way to another.
func keepUnknown(t reflect.Type, stored, next []byte) ([]byte, error) {
	was, err := decodeTree(stored)
	if err != nil || !hasUnknown(t, was) {
		return next, err
	}
	is, err := decodeTree(next)
	if err != nil {
		return nil, err
	}
	if err := carry(t, was, is); err != nil {
		return nil, err
	}
	return json.Marshal(is)
}

func decodeTree(encoded []byte) (tree any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	err = decoder.Decode(&tree)
	return tree, err
}

func pointee(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}

// membersOf returns the way to look up the type of each member of a JSON object. It gives nil for one that t lacks.
func membersOf(t reflect.Type) func(name string) reflect.Type {
	if t.Kind() == reflect.Map {
		return func(string) reflect.Type { return t.Elem() }
	}
	fields := JSONFields(t)
	return func(name string) reflect.Type { return fields[name].Type }
}

// known returns a copy of a JSON value without the fields that t lacks.
func known(t reflect.Type, value any) any {
	t = pointee(t)
	object, isObject := value.(map[string]any)
	list, isList := value.([]any)
	switch {
	case isOpaque(t):
	case isObject && (t.Kind() == reflect.Struct || t.Kind() == reflect.Map):
		kept, typeOf := map[string]any{}, membersOf(t)
		for name, member := range object {
			if inner := typeOf(name); inner != nil {
				kept[name] = known(inner, member)
			}
		}
		return kept
	case isList && t.Kind() == reflect.Slice:
		kept := make([]any, len(list))
		for i, element := range list {
			kept[i] = known(t.Elem(), element)
		}
		return kept
	}
	return value
}

func hasUnknown(t reflect.Type, value any) bool { return !reflect.DeepEqual(known(t, value), value) }

// carry adds the unknown fields of was to is.
func carry(t reflect.Type, was, is any) error {
	if t = pointee(t); !hasUnknown(t, was) {
		return nil
	}
	switch is := is.(type) {
	case map[string]any:
		return carryObject(t, was.(map[string]any), is)
	case []any:
		return carryList(t.Elem(), was.([]any), is)
	}
	return nil
}

func carryObject(t reflect.Type, was, is map[string]any) error {
	typeOf := membersOf(t)
	for name, value := range was {
		inner := typeOf(name)
		if inner == nil {
			is[name] = value
			continue
		}
		// A struct is left out when all that this build knows of it is zero. That does not remove it.
		if _, present := is[name]; !present && t.Kind() == reflect.Struct && inner.Kind() == reflect.Struct && hasUnknown(inner, value) {
			is[name] = map[string]any{}
		}
		if inner.Kind() == reflect.Pointer && isAnother(value, is[name]) {
			continue
		}
		if err := carry(inner, value, is[name]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// carryList pairs elements that are unchanged, and then those that have the same identity.
func carryList(t reflect.Type, was, is []any) error {
	left, changed := slices.Clone(is), []any{}
	pair := func(old any, i int) error {
		partner := left[i]
		left = slices.Delete(left, i, i+1)
		return carry(t, old, partner)
	}
	for _, old := range was {
		plain := known(t, old)
		if i := slices.IndexFunc(left, func(now any) bool { return reflect.DeepEqual(plain, now) }); i < 0 {
			changed = append(changed, old)
		} else if err := pair(old, i); err != nil {
			return err
		}
	}
	rivals := slices.Clone(left)
	for _, old := range changed {
		if !hasUnknown(t, old) {
			continue
		}
		identity := identityOf(known(t, old))
		same := func(other any) bool { return identityOf(known(t, other)) == identity }
		switch heirs := count(rivals, same); {
		case heirs == 0:
		case identity == "" || heirs > 1 || count(changed, same) > 1:
			return ErrUnknownFields
		default:
			if err := pair(old, slices.IndexFunc(left, same)); err != nil {
				return err
			}
		}
	}
	return nil
}

func count(values []any, match func(any) bool) (n int) {
	for _, value := range values {
		if match(value) {
			n++
		}
	}
	return n
}

func identityOf(value any) string {
	object, _ := value.(map[string]any)
	for _, name := range identityFields {
		if text, _ := object[name].(string); text != "" {
			return name + "=" + text
		}
	}
	return ""
}

// isAnother reports whether two objects describe different things.
func isAnother(was, is any) bool {
	a, _ := was.(map[string]any)
	b, _ := is.(map[string]any)
	for _, name := range identityFields {
		before, _ := a[name].(string)
		if after, _ := b[name].(string); before != "" && after != "" {
			return before != after
		}
	}
	return false
}
