package api

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// Under a template, a field that is 0 or false differs from one that is left out, and a Go struct cannot tell them apart.
// So status.template.zeros lists the former, and the Cluster's JSON has just the fields that were written.

// MarshalJSON implements json.Marshaler. Decoding needs no counterpart.
func (c Cluster) MarshalJSON() ([]byte, error) {
	type plain Cluster
	if c.Spec.Template == "" {
		return json.Marshal((*plain)(&c))
	}
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&c.Spec)
	if err != nil {
		return nil, err
	}
	groups := []string{"controlPlane", "gateways"}
	for _, group := range c.Spec.Workers {
		groups = append(groups, "workers."+group.Name)
	}
	for _, path := range groups {
		if group := objectAt(spec, strings.Split(path, "."), false); group["count"] == int64(0) {
			delete(group, "count")
		}
	}
	if pin := c.Status.Template; pin != nil {
		for _, path := range pin.Zeros {
			steps := strings.Split(path, ".")
			last, zero := steps[len(steps)-1], zeroOf(typeAt(steps))
			if parent := objectAt(spec, steps[:len(steps)-1], true); parent != nil && parent[last] == nil && zero != "" {
				parent[last] = json.RawMessage(zero)
			}
		}
	}
	return json.Marshal(struct {
		*plain
		Spec   map[string]any `json:"spec"`
		Status ClusterStatus  `json:"status,omitzero"`
	}{(*plain)(&c), spec, c.Status})
}

// objectAt returns nil if a spec has no such object. With create it makes any but a group of workers.
func objectAt(spec map[string]any, steps []string, create bool) map[string]any {
	if len(steps) >= 2 && steps[0] == "workers" {
		groups, _ := spec["workers"].([]any)
		for _, item := range groups {
			if group, _ := item.(map[string]any); group["name"] == steps[1] {
				return objectAt(group, steps[2:], create)
			}
		}
		return nil
	}
	for _, step := range steps {
		if spec[step] == nil && create {
			spec[step] = map[string]any{}
		}
		spec, _ = spec[step].(map[string]any)
	}
	return spec
}

// zeroOf returns the JSON of the zero that overrides a template's value, or "" if a type has none.
func zeroOf(t reflect.Type) string {
	switch {
	case t == nil:
		return ""
	case t.Kind() == reflect.Slice && !isMergedList(t):
		return "[]"
	case t.Kind() == reflect.Bool, t.Kind() == reflect.Int32, t.Kind() == reflect.Int64, t.Kind() == reflect.Struct && !hasParts(t):
		encoded, _ := json.Marshal(reflect.New(t).Interface())
		return string(encoded)
	}
	return ""
}

// NoteZeros fills in status.template.zeros from the JSON that the cluster was decoded from.
func (c *Cluster) NoteZeros(written []byte) {
	if c.Spec.Template == "" {
		return
	}
	var document struct {
		Spec map[string]any `json:"spec"`
	}
	_ = json.Unmarshal(written, &document) // It has been decoded once already.
	pin := c.EditPin()
	pin.Zeros = nil
	eachField(reflect.ValueOf(&c.Spec).Elem(), "", func(path string, value reflect.Value) {
		if !isEmpty(value) || zeroOf(value.Type()) == "" {
			return
		}
		if steps := strings.Split(path, "."); objectAt(document.Spec, steps[:len(steps)-1], false)[steps[len(steps)-1]] != nil {
			pin.Zeros = append(pin.Zeros, path)
		}
	})
	slices.Sort(pin.Zeros)
}

// EditPin gives the cluster a copy of status.template that is its own, and returns it.
func (c *Cluster) EditPin() *TemplatePin {
	if c.Status.Template = c.Status.Template.DeepCopy(); c.Status.Template == nil {
		c.Status.Template = &TemplatePin{Name: c.Spec.Template}
	}
	return c.Status.Template
}
