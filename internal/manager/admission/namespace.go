package admission

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// NamespaceContents returns the kinds whose records make a namespace exist, and keep it from being deleted.
// Snapshots are among them, or whoever got the name next could bring back its clusters.
func NamespaceContents() []*store.Kind {
	return []*store.Kind{record.Clusters.Kind, record.Apps.Kind, record.Secrets.Kind, record.Snapshots.Kind}
}

func checkNamespace(view store.View, before, after *corev1.Namespace) error {
	if after != nil {
		return nil
	}
	var held []string
	for _, kind := range NamespaceContents() {
		for object := range view.Scan(kind, before.Name+"/", "") {
			held = append(held, kind.Name+"/"+object.GetName())
		}
	}
	switch {
	case len(held) > 0:
		return forbidden(corev1.Resource("namespaces"), before.Name, "it holds %s. Delete them first", some(held))
	case before.Name == corev1.NamespaceDefault:
		return forbidden(corev1.Resource("namespaces"), before.Name, "this namespace always exists")
	}
	return nil
}
