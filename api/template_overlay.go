package api

import (
	"maps"
	"reflect"
	"slices"
)

// Overlay returns a template's spec under a Cluster's own. It shares no memory with either.
//
// Structs merge field by field, maps key by key, and groups, files and runtime handlers by name. The Cluster's manifests
// follow the template's. Anything else that the Cluster sets replaces the template's, unless that is locked.
func Overlay(template *ClusterSpec, locked []string, own *ClusterSpec, zeros []string) *ClusterSpec {
	merged := template.DeepCopy()
	overlay{locked, zeros}.lay(reflect.ValueOf(merged).Elem(), reflect.ValueOf(own.DeepCopy()).Elem(), "")
	return merged
}

// +kubebuilder:object:generate=false
type overlay struct{ locked, zeros []string }

func (o overlay) lay(base, own reflect.Value, path string) {
	switch t := base.Type(); {
	case hasParts(t):
		for _, field := range fieldsOf(t) {
			o.lay(base.FieldByIndex(field.index), own.FieldByIndex(field.index), childPath(path, field.name))
		}
	case t != workersType && IsLocked(o.locked, path) && !IsOwnOnly(path):
	case isEmpty(own) && !slices.Contains(o.zeros, path):
	case t == reflect.TypeFor[[]Manifest]():
		base.Set(reflect.AppendSlice(base, own))
	case isMergedList(t):
		o.layByName(base, own, path)
	case t.Kind() == reflect.Map && base.Len() > 0:
		for key, value := range own.Seq2() {
			base.SetMapIndex(key, value)
		}
	default:
		base.Set(own)
	}
}

func (o overlay) layByName(base, own reflect.Value, path string) {
	places := map[string]int{}
	for i := range base.Len() {
		places[nameOf(base.Index(i))] = i
	}
	for _, item := range own.Seq2() {
		name := nameOf(item)
		switch i, shared := places[name]; {
		case !shared && IsLocked(o.locked, path):
		case !shared:
			base.Set(reflect.Append(base, item))
		case base.Type() == workersType:
			o.lay(base.Index(i), item, childPath(path, name))
		default:
			base.Index(i).Set(item)
		}
		// A name that the Cluster has twice stays twice, for validation to find.
		delete(places, name)
	}
}

// Overridden returns, with the values that it gives them, the locked fields that a Cluster's own spec sets otherwise than a template.
func Overridden(template *ClusterSpec, locked []string, own *ClusterSpec, zeros []string) map[string]string {
	if len(locked) == 0 {
		return nil
	}
	settings := own.Settings(zeros)
	given := template.Settings(slices.Collect(maps.Keys(settings)))
	maps.DeleteFunc(settings, func(path, value string) bool {
		return !IsLocked(locked, path) || IsOwnOnly(path) || given[path] == value
	})
	return settings
}
