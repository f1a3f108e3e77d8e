package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/api"
)

// describeInEffect prints each field that a cluster runs by, and where it comes from.
func describeInEffect(out io.Writer, object *unstructured.Unstructured) error {
	var cluster api.Cluster
	if object.GetKind() != "Cluster" {
		return nil
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &cluster); err != nil || cluster.Status.EffectiveSpec == nil {
		return err
	}
	pin := cmp.Or(cluster.Status.Template, &api.TemplatePin{})
	spec, zeros := cluster.InEffect(), slices.Clone(pin.Zeros)
	for _, group := range spec.Workers {
		zeros = append(zeros, "workers."+group.Name+".count")
	}
	own, inEffect := cluster.Spec.Settings(pin.Zeros), spec.Settings(zeros)
	delete(inEffect, "template")
	template := fmt.Sprintf("template %s, revision %d", pin.Name, pin.Revision)
	sourceOf := func(path string) string {
		steps := strings.Split(path, ".")
		switch isCount := len(steps) == 3 && steps[0] == "workers" && (steps[2] == "count" || steps[2] == "removeFirst"); {
		case isCount && spec.Worker(steps[1]).Autoscale != nil:
			return "autoscaling"
		case path == "version" && pin.Version != "":
			return "the rollout, in place of the template's"
		case api.IsLocked(pin.Locked, path) && !api.IsOwnOnly(path):
			return template + ", locked"
		case own[path] == inEffect[path] || pin.Name == "":
			return "the Cluster"
		case own[path] != "":
			return "the Cluster and " + template
		}
		return template
	}
	paths := slices.DeleteFunc(slices.Sorted(maps.Keys(inEffect)), func(path string) bool { return strings.HasPrefix(path, "workers.") && strings.HasSuffix(path, ".name") })
	section(out, "In effect", []string{"FIELD", "FROM", "VALUE"}, paths, func(path string) []string {
		return []string{path, sourceOf(path), strings.Trim(inEffect[path], `"`)}
	})
	return nil
}
