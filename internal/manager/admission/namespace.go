package admission

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// NamespaceContents returns the kinds whose records make a namespace exist, and keep it from being deleted.
// Snapshots are among them, or whoever got the name next could bring back its clusters.
func NamespaceContents() []*store.Kind {
	return []*store.Kind{record.Clusters.Kind, record.Apps.Kind, record.Secrets.Kind, record.Snapshots.Kind}
}

func contentsOf(view store.View, namespace string) (held []string) {
	for _, kind := range NamespaceContents() {
		for object := range view.Scan(kind, namespace+"/", "") {
			held = append(held, kind.Name+"/"+object.GetName())
		}
	}
	return held
}

func checkNamespace(view store.View, before, after *corev1.Namespace) error {
	if after != nil {
		return nil
	}
	namespaces := corev1.Resource("namespaces")
	if held := contentsOf(view, before.Name); len(held) > 0 {
		return forbidden(namespaces, before.Name, "it holds %s. Delete them first, or see `muster offboard %s --dry-run`", text.List(held), before.Name)
	}
	if before.Name == corev1.NamespaceDefault {
		return forbidden(namespaces, before.Name, "this namespace always exists")
	}
	if err := MayEndTenants(view); err != nil && (record.Tenants.Get(view, before.Name) != nil ||
		slices.ContainsFunc(record.LiveTokens(view), func(t *record.Token) bool { return t.Namespace == before.Name })) {
		return forbidden(namespaces, before.Name, "it has a Tenant or tokens, and %w", err)
	}
	return nil
}
