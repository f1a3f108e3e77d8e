package admission

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// checkProtection judges by the stored spec, and has the protection lifted only by a write that does nothing else.
// So an outdated file is refused, however often it is applied.
func checkProtection(_ store.View, before, after *api.Cluster) error {
	if before == nil || !before.InEffect().DeletionProtection || before.DeletionTimestamp != nil {
		return nil
	}
	const remedy = "If that is meant, first apply the cluster with deletionProtection: false and no other change"
	clusters := api.GroupVersion.WithResource("clusters").GroupResource()
	if after == nil {
		return forbidden(clusters, before.Name, "spec.deletionProtection is set, so it cannot be deleted. %s", remedy)
	}
	var removed []string
	for _, group := range before.InEffect().Workers {
		if !slices.ContainsFunc(after.InEffect().Workers, func(kept api.WorkerGroup) bool { return kept.Name == group.Name }) {
			removed = append(removed, group.Name)
		}
	}
	if len(removed) > 0 {
		return forbidden(clusters, before.Name, "spec.deletionProtection is set, and this change would remove the worker group %s and wipe its hosts. %s", text.List(removed), remedy)
	}
	if after.InEffect().DeletionProtection {
		return nil
	}
	lifted := *before.InEffect()
	lifted.DeletionProtection = false
	changed := changedFields("spec.", reflect.ValueOf(lifted), reflect.ValueOf(*after.InEffect()))
	if !maps.Equal(before.Labels, after.Labels) {
		changed = append(changed, "metadata.labels")
	}
	if len(changed) > 0 {
		return forbidden(clusters, before.Name, "this write would lift spec.deletionProtection and also change %s, as an outdated file does. %s", text.List(changed), remedy)
	}
	return nil
}

// changedFields returns the JSON names of the fields in which two structs differ.
func changedFields(prefix string, before, after reflect.Value) (changed []string) {
	for field := range before.Type().Fields() {
		was, is := before.FieldByIndex(field.Index), after.FieldByIndex(field.Index)
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.Anonymous {
			changed = append(changed, changedFields(prefix, was, is)...)
		} else if !equality.Semantic.DeepEqual(was.Interface(), is.Interface()) {
			changed = append(changed, prefix+name)
		}
	}
	return changed
}
