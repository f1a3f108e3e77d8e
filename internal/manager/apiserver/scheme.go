package apiserver

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/api"
)

func newScheme(kinds []kind) (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	metav1.AddToGroupVersion(scheme, api.GroupVersion)
	for _, kind := range kinds {
		if err := kind.register(scheme); err != nil {
			return nil, err
		}
	}
	return scheme, errors.Join(scheme.SetVersionPriority(corev1.SchemeGroupVersion), scheme.SetVersionPriority(api.GroupVersion))
}

// withoutProtobuf keeps a client that would take either format from being offered one that Muster's types lack.
type withoutProtobuf struct{ runtime.NegotiatedSerializer }

func (s withoutProtobuf) SupportedMediaTypes() []runtime.SerializerInfo {
	return slices.DeleteFunc(slices.Clone(s.NegotiatedSerializer.SupportedMediaTypes()), func(info runtime.SerializerInfo) bool {
		return info.MediaType == runtime.ContentTypeProtobuf
	})
}
