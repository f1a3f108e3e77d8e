package store

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"
)

// JSONFields returns a struct's fields by their names in JSON, with those of embedded structs.
func JSONFields(t reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case field.Anonymous && name == "" && field.Type.Kind() == reflect.Struct:
			for name, inner := range JSONFields(field.Type) {
				if _, hidden := fields[name]; !hidden {
					inner.Index = append([]int{field.Index[0]}, inner.Index...)
					fields[name] = inner
				}
			}
		case field.IsExported() && name != "-":
			fields[cmp.Or(name, field.Name)] = field
		}
	}
	return fields
}

// isOpaque reports whether a type decodes itself, so that its JSON need not match its fields.
func isOpaque(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}
