package manifest

import (
	"cmp"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api"
)

// FaultsOfWhole is Faults for JSON that describes a whole resource, which must also give each worker group its count.
func FaultsOfWhole(model any, encoded []byte) field.ErrorList {
	faults := Faults(model, encoded)
	spec := field.NewPath("spec")
	switch model.(type) {
	case *api.Cluster:
	case *api.ClusterTemplate:
		spec = spec.Child("cluster")
	default:
		return faults
	}
	if counts, err := CountsOf(model, encoded); err == nil {
		faults = append(faults, counts.Missing(spec)...)
	}
	return faults
}

// Check lists what keeps documents from being applied together: their FaultsOfWhole, and objects that have no name or come twice.
// namespace is that of the documents that name none, and namespaced says whether a document's kind has one at all.
func Check(documents []Document, namespace string, namespaced func(Document) bool) error {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Secret{}, &corev1.Namespace{}, &corev1.Event{})
	if err := api.AddToScheme(scheme); err != nil {
		return err
	}
	var faults []error
	places := map[[3]string]string{}
	for _, d := range documents {
		key := [3]string{d.GroupVersionKind().GroupKind().String(), d.Metadata.Name}
		if namespaced(d) {
			key[2] = cmp.Or(d.Metadata.Namespace, namespace)
		}
		if d.Metadata.Name == "" {
			faults = append(faults, fmt.Errorf("%s: the %s has no metadata.name", d.Place(), d.Kind))
		} else if first, repeated := places[key]; repeated {
			faults = append(faults, fmt.Errorf("%s: %s %.80q is also described at %s. Keep one, or rename one", d.Place(), d.Kind, d.Metadata.Name, first))
		}
		places[key] = d.Place()
		if model, err := scheme.New(d.GroupVersionKind()); err == nil {
			for _, fault := range FaultsOfWhole(model, d.JSON) {
				faults = append(faults, fmt.Errorf("%s: %s %.80q: %w", d.Place(), d.Kind, d.Metadata.Name, fault))
			}
		}
	}
	return errors.Join(faults[:min(len(faults), mostFaults)]...)
}
