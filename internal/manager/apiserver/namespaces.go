package apiserver

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/internal/manager/admission"
	"github.com/muster/muster/internal/manager/apiserver/storage"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func namespaces() kind {
	phase := func(n *corev1.Namespace) string { return string(n.Status.Phase) }
	return &resource[*corev1.Namespace]{
		version: corev1.SchemeGroupVersion, table: record.Namespaces, list: &corev1.NamespaceList{}, shortNames: []string{"ns"},
		prepare: func(_ context.Context, namespace, _ *corev1.Namespace) {
			namespace.Status.Phase = corev1.NamespaceActive
		},
		validate: func(namespace, _ *corev1.Namespace) field.ErrorList {
			return apivalidation.ValidateObjectMeta(&namespace.ObjectMeta, false, apivalidation.ValidateNamespaceName, field.NewPath("metadata"))
		},
		imply:      func(stored storage.Reader) storage.Reader { return impliedNamespaces{stored} },
		selectable: map[string]func(*corev1.Namespace) string{"status.phase": phase},
		columns:    []column[*corev1.Namespace]{nameColumn[*corev1.Namespace](), {name: "Status", cell: phase}, ageColumn[*corev1.Namespace]()},
	}
}

// impliedNamespaces adds "default", and each namespace that holds something or has a Tenant, to those that were created.
type impliedNamespaces struct{ stored storage.Reader }

func (n impliedNamespaces) Get(kind *store.Kind, name string) store.Object {
	if created := n.stored.Get(kind, name); created != nil {
		return created
	}
	implied := &corev1.Namespace{
		// No record has revision 1: it is that of the empty store.
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID("namespace-" + name), ResourceVersion: "1"},
		Status:     corev1.NamespaceStatus{Phase: corev1.NamespaceActive},
	}
	for _, content := range admission.NamespaceContents() {
		for held := range n.stored.Scan(content, name+"/", "") {
			implied.CreationTimestamp = held.GetCreationTimestamp()
			return implied
		}
	}
	if tenant := n.stored.Get(record.Tenants.Kind, name); tenant != nil {
		implied.CreationTimestamp = tenant.GetCreationTimestamp()
		return implied
	}
	if name == metav1.NamespaceDefault {
		return implied
	}
	return nil
}

func (n impliedNamespaces) Scan(kind *store.Kind, prefix, from string) iter.Seq[store.Object] {
	names := map[string]bool{metav1.NamespaceDefault: true}
	for created := range n.stored.Scan(kind, "", "") {
		names[created.GetName()] = true
	}
	for tenant := range n.stored.Scan(record.Tenants.Kind, "", "") {
		names[tenant.GetName()] = true
	}
	for _, content := range admission.NamespaceContents() {
		for held := range n.stored.Scan(content, "", "") {
			names[held.GetNamespace()] = true
		}
	}
	return func(yield func(store.Object) bool) {
		for _, name := range slices.Sorted(maps.Keys(names)) {
			if strings.HasPrefix(name, prefix) && name >= from && !yield(n.Get(kind, name)) {
				return
			}
		}
	}
}
