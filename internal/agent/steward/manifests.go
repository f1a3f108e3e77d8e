package steward

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// applyManifests applies the manifests in order, from the first that is new or has changed. Nothing is deleted when a manifest goes.
// Manifests are Secrets and errors go into status, so no error here repeats a value.
func (s *steward) applyManifests(ctx context.Context) error {
	manifests := s.node.Steward.Manifests
	same := 0
	for same < min(len(manifests), len(s.applied)) && bytes.Equal(manifests[same].YAML, s.applied[same].YAML) {
		same++
	}
	if s.applied = manifests[:same]; same == len(manifests) {
		return nil
	}
	client, err := dynamic.NewForConfig(s.config)
	if err != nil {
		return err
	}
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(s.client.Discovery()))
	for _, manifest := range manifests[same:] {
		objects, err := parseManifest(manifest.YAML)
		// An object may need one that comes after it, such as its namespace; the next pass then succeeds.
		for _, object := range objects {
			if failed := apply(ctx, client, mapper, object); failed != nil {
				err = cmp.Or(err, fmt.Errorf("%s %q %s", object.GetKind(), object.GetName(), withoutValues(failed)))
			}
		}
		if err != nil {
			return fmt.Errorf("manifest %s: %w. Correct the Secret", manifest.Source, err)
		}
		s.applied = manifests[:len(s.applied)+1]
	}
	return nil
}

func parseManifest(text []byte) ([]*unstructured.Unstructured, error) {
	asUTF8 := transform.NewReader(bytes.NewReader(text), unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	decoder := yaml.NewYAMLOrJSONDecoder(asUTF8, 4096)
	var objects []*unstructured.Unstructured
	for document := 1; ; document++ {
		var raw runtime.RawExtension
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("document %d is not valid YAML", document)
		}
		if len(raw.Raw) == 0 {
			continue
		}
		object := &unstructured.Unstructured{}
		if object.UnmarshalJSON(raw.Raw) != nil {
			return nil, fmt.Errorf("document %d is not a Kubernetes object with an apiVersion and a kind", document)
		}
		if !object.IsList() {
			objects = append(objects, object)
			continue
		}
		list, err := object.ToList()
		if err != nil {
			return nil, fmt.Errorf("document %d is a list of something else than objects", document)
		}
		for i := range list.Items {
			objects = append(objects, &list.Items[i])
		}
	}
}

func apply(ctx context.Context, client dynamic.Interface, mapper meta.RESTMapper, object *unstructured.Unstructured) error {
	kind := object.GroupVersionKind()
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return err
	}
	namespace := ""
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		namespace = cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)
	}
	_, err = client.Resource(mapping.Resource).Namespace(namespace).Apply(ctx, object.GetName(), object, applyOptions)
	return err
}

func withoutValues(err error) string {
	status, refused := errors.AsType[*apierrors.StatusError](err)
	switch {
	case meta.IsNoMatchError(err):
		return "is of a kind that the cluster does not serve"
	case !refused:
		return "could not be sent: " + err.Error()
	case apierrors.IsNotFound(err):
		return "was refused: " + err.Error()
	}
	var fields []string
	if details := status.Status().Details; details != nil {
		for _, cause := range details.Causes {
			fields = append(fields, cause.Field)
		}
	}
	if len(fields) > 0 {
		return "was refused for " + strings.Join(fields, ", ")
	}
	return fmt.Sprintf("was refused with status %d; `kubectl apply --server-side` on it prints why", status.Status().Code)
}
