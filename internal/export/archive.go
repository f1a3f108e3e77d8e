package export

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

// The stages, each a file. What one needs comes in an earlier one; rules that could refuse the others come last.
const (
	namespaces    = "1-namespaces"
	definitions   = "2-definitions"
	configuration = "3-configuration"
	services      = "4-services"
	workloads     = "5-workloads"
	custom        = "6-custom"
	admission     = "7-admission"
)

func stageOf(o object) string {
	kind := o.GroupVersionKind()
	switch kindOf(o) {
	case "Namespace":
		return namespaces
	case "CustomResourceDefinition.apiextensions.k8s.io":
		return definitions
	case "Service", "Endpoints", "EndpointSlice.discovery.k8s.io":
		return services
	case "Pod", "ReplicationController":
		return workloads
	}
	switch kind.Group {
	case "apps", "batch", "autoscaling":
		return workloads
	case "admissionregistration.k8s.io", "apiregistration.k8s.io":
		return admission
	}
	if scheme.Scheme.IsGroupRegistered(kind.Group) {
		return configuration
	}
	return custom
}

// WriteArchive writes a gzipped tar with a YAML file under application/ for each stage that has objects.
func (a *Application) WriteArchive(out io.Writer, now time.Time) error {
	stages := map[string][]object{}
	for _, o := range a.Objects {
		stages[stageOf(o)] = append(stages[stageOf(o)], o)
	}
	var files []File
	for _, stage := range []string{namespaces, definitions, configuration, services, workloads, custom, admission} {
		if len(stages[stage]) == 0 {
			continue
		}
		content, err := documents(stages[stage])
		if err != nil {
			return err
		}
		files = append(files, File{"application/" + stage + ".yaml", content})
	}
	return WriteFiles(out, files, now)
}

func documents(objects []object) ([]byte, error) {
	slices.SortFunc(objects, func(a, b object) int {
		return cmp.Or(strings.Compare(a.GetKind(), b.GetKind()), strings.Compare(kindOf(a), kindOf(b)),
			strings.Compare(a.GetNamespace(), b.GetNamespace()), strings.Compare(a.GetName(), b.GetName()))
	})
	var content []byte
	for _, o := range objects {
		document, err := yaml.Marshal(o.Object)
		if err != nil {
			return nil, fmt.Errorf("%s %q: %w", o.GetKind(), o.GetName(), err)
		}
		content = append(append(content, "---\n"...), document...)
	}
	return content, nil
}
