package steward

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
	"k8s.io/utils/ptr"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/protocol"
)

// manifestDigest is on each object of a manifest. It shows a steward that has just started which version was applied.
const manifestDigest = "muster.dev/manifest-digest"

// adopted marks an object that was there before any manifest had it. Pruning leaves it.
const adopted = "muster.dev/adopted"

var applyOptions = metav1.ApplyOptions{FieldManager: fieldManager, Force: true}

// applyManifests applies the manifests in order, from the first that is new or has changed. It deletes nothing; see keepInventory.
// Manifests are Secrets and errors go into status, so no error here repeats a value.
func (s *steward) applyManifests(found *findings) {
	manifests := s.node.Steward.Manifests
	if s.manifestsInPlace() == len(manifests) {
		s.applied.Store(&manifests)
		return
	}
	found.failed(s.writes.Do(writes.Write{Kind: "Manifest", What: "applying the manifests", Timeout: 10 * time.Minute, Do: func(ctx context.Context) error {
		client, err := dynamic.NewForConfig(s.config)
		if err != nil {
			return err
		}
		mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(s.client.Discovery()))
		for i := s.manifestsInPlace(); i < len(manifests); i++ {
			s.applied.Store(new(manifests[:i]))
			if err := s.applyManifest(ctx, client, mapper, manifests[i]); err != nil {
				return writes.Advised(fmt.Sprintf("manifest %s: %v", manifests[i].Source, err))
			}
		}
		s.applied.Store(&manifests)
		return nil
	}}))
}

func (s *steward) manifestsInPlace() (same int) {
	manifests, applied := s.node.Steward.Manifests, ptr.Deref(s.applied.Load(), nil)
	for same < min(len(manifests), len(applied)) && bytes.Equal(manifests[same].YAML, applied[same].YAML) {
		same++
	}
	return same
}

func (s *steward) applyManifest(ctx context.Context, client dynamic.Interface, mapper meta.RESTMapper, manifest protocol.Manifest) error {
	objects, err := parseManifest(manifest.YAML)
	if err != nil {
		return fmt.Errorf("%w. Correct the Secret", err)
	}
	// An object may need one that comes after it, such as its namespace; the next try then succeeds.
	for _, object := range objects {
		if failed := apply(ctx, client, mapper, object); failed != nil && err == nil {
			err = fmt.Errorf("%s %q %s", object.GetKind(), object.GetName(), s.whyNotApplied(ctx, object, failed))
		}
	}
	return err
}

func (s *steward) whyNotApplied(ctx context.Context, object *unstructured.Unstructured, err error) string {
	if obstacle := writes.Obstacle(ctx, s.client, err); obstacle != "" {
		return "is not applied, since " + obstacle
	}
	if apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return fmt.Sprintf("waits until its namespace, which is being deleted, has gone. `kubectl describe namespace %s` says what holds that", object.GetNamespace())
	}
	if meta.IsNoMatchError(err) || apierrors.IsServiceUnavailable(err) {
		_, _, failed := s.client.Discovery().ServerGroupsAndResources()
		groups, _ := discovery.GroupDiscoveryFailedErrorGroups(failed)
		if version := object.GroupVersionKind().GroupVersion(); groups[version] != nil {
			return fmt.Sprintf("needs an API that does not answer. See `kubectl describe apiservice %s.%s`", version.Version, version.Group)
		}
	}
	return withoutValues(err) + ". Correct the Secret"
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
	return applyTo(ctx, client.Resource(mapping.Resource).Namespace(namespace), object)
}

// applyTo writes an object unless it is in place.
func applyTo(ctx context.Context, resource dynamic.ResourceInterface, object *unstructured.Unstructured) error {
	ctx, cancel := context.WithTimeout(ctx, writes.Timeout)
	defer cancel()
	encoded, _ := object.MarshalJSON()
	digest := fmt.Sprintf("%.16x", sha256.Sum256(encoded))
	marks := map[string]string{manifestDigest: digest}
	switch live, err := resource.Get(ctx, object.GetName(), metav1.GetOptions{}); {
	case apierrors.IsNotFound(err):
	case err != nil:
		return err
	case live.GetAnnotations()[manifestDigest] == digest && isInPlace(object, live):
		return nil
	case live.GetAnnotations()[manifestDigest] == "" || live.GetAnnotations()[adopted] != "":
		marks[adopted] = "true"
	}
	if given, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "annotations"); given == nil {
		object.SetAnnotations(marks)
	}
	for key, value := range marks {
		// Annotations that are not all text are left for the API to refuse.
		_ = unstructured.SetNestedField(object.Object, value, "metadata", "annotations", key)
	}
	_, err := resource.Apply(ctx, object.GetName(), object, applyOptions)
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
