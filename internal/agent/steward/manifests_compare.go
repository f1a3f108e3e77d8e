package steward

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/muster/muster/api"
)

// isInPlace reports whether an object has all that its manifest gives it. A wrong no costs one apply that changes nothing.
func isInPlace(wanted, live *unstructured.Unstructured) bool {
	fields := maps.Clone(wanted.Object)
	delete(fields, "status")
	if texts, has, _ := unstructured.NestedStringMap(fields, "stringData"); has && wanted.GetKind() == "Secret" {
		data, _, _ := unstructured.NestedStringMap(live.Object, "data")
		for key, text := range texts {
			if data[key] != base64.StdEncoding.EncodeToString([]byte(text)) {
				return false
			}
		}
		delete(fields, "stringData")
	}
	if metadata, has, _ := unstructured.NestedMap(fields, "metadata"); has {
		// The API drops the namespace of an object that has none.
		delete(metadata, "namespace")
		fields["metadata"] = metadata
	}
	return isWithin(fields, live.Object, false)
}

// isWithin compares decoded JSON. The API adds defaults, leaves out zero values, and rewrites amounts.
func isWithin(wanted, live any, isAmount bool) bool {
	switch wanted := wanted.(type) {
	case nil:
		return true
	case map[string]any:
		has, _ := live.(map[string]any)
		for key, value := range wanted {
			if !isWithin(value, has[key], isAmount || slices.Contains([]string{"resources", "hard", "limits", "capacity", "sizeLimit", "divisor"}, key)) {
				return false
			}
		}
		return true
	case []any:
		has, _ := live.([]any)
		return slices.EqualFunc(wanted, has, func(a, b any) bool { return isWithin(a, b, isAmount) })
	}
	if live == nil {
		return wanted == "" || wanted == false || wanted == int64(0)
	}
	if isAmount {
		a, err := api.ParseQuantity(fmt.Sprint(wanted))
		if b, other := api.ParseQuantity(fmt.Sprint(live)); err == nil && other == nil {
			return a.Equal(b)
		}
	}
	return fmt.Sprint(wanted) == fmt.Sprint(live)
}
