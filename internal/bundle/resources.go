package bundle

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/api"
)

// addResources takes the Events, and every kind that the manager has in Muster's own group. Secrets are in neither.
func (b *Bundle) addResources(ctx context.Context, only string) error {
	namespaces, err := b.manager.VisibleNamespaces(ctx)
	if err != nil {
		return err
	}
	if only != "" {
		namespaces = []string{only}
	}
	served, err := b.kinds.ServerResourcesForGroupVersion(api.GroupVersion.String())
	if err != nil {
		return err
	}
	lists := map[string][]unstructured.Unstructured{"events": b.list(ctx, corev1.SchemeGroupVersion.WithResource("events"), namespaces, "")}
	for _, kind := range served.APIResources {
		resource := api.GroupVersion.WithResource(kind.Name)
		switch {
		case !slices.Contains(kind.Verbs, "list"):
		case kind.Namespaced:
			lists[kind.Name] = b.list(ctx, resource, namespaces, "")
		case only == "":
			lists[kind.Name] = b.list(ctx, resource, []string{metav1.NamespaceAll}, "")
		case kind.Name == "hosts":
			lists[kind.Name] = b.list(ctx, resource, []string{metav1.NamespaceAll}, hostsOf(only))
		}
	}
	// One object's message may quote another's spec, so every spec comes first.
	for _, items := range lists {
		for _, item := range items {
			b.redactor.hideSpec(item.Object)
		}
	}
	for name, items := range lists {
		var documents []string
		for _, item := range items {
			b.redactor.hideQuotes(item.Object)
			encoded, err := yaml.Marshal(item.Object)
			if err != nil {
				return err
			}
			documents = append(documents, string(encoded))
		}
		if len(documents) > 0 {
			b.add("resources/"+name+".yaml", strings.Join(documents, "---\n"))
		}
	}
	return nil
}

func (b *Bundle) list(ctx context.Context, resource schema.GroupVersionResource, namespaces []string, selector string) (items []unstructured.Unstructured) {
	for _, namespace := range namespaces {
		list, err := b.objects.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if !b.miss(resource.Resource, err) {
			items = append(items, list.Items...)
		}
	}
	return items
}

// hostsOf returns the selector for a namespace's hosts, or with "" for all.
func hostsOf(namespace string) string {
	if namespace == "" {
		return ""
	}
	return api.LabelNamespace + "=" + namespace
}
