package apiserver

import (
	"errors"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func newScheme(kinds []kind) (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(autoscalingv1.SchemeGroupVersion, &autoscalingv1.Scale{})
	scheme.AddKnownTypes(schema.GroupVersion{Group: autoscalingv1.GroupName, Version: runtime.APIVersionInternal}, &autoscalingv1.Scale{})
	var faults []error
	for _, group := range groupsOf(kinds) {
		version := schema.GroupVersion{Group: group, Version: "v1"}
		metav1.AddToGroupVersion(scheme, version)
		faults = append(faults, scheme.SetVersionPriority(version))
	}
	for _, kind := range kinds {
		faults = append(faults, kind.register(scheme))
	}
	return scheme, errors.Join(faults...)
}

// groupsOf returns them in the order of their first kinds. Each has the one version v1.
func groupsOf(kinds []kind) (groups []string) {
	for _, kind := range kinds {
		if group := kind.groupResource().Group; !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	return groups
}

// withoutProtobuf keeps a client that would take either format from being offered one that Muster's types lack.
type withoutProtobuf struct{ runtime.NegotiatedSerializer }

func (s withoutProtobuf) SupportedMediaTypes() []runtime.SerializerInfo {
	return slices.DeleteFunc(slices.Clone(s.NegotiatedSerializer.SupportedMediaTypes()), func(info runtime.SerializerInfo) bool {
		return info.MediaType == runtime.ContentTypeProtobuf
	})
}
