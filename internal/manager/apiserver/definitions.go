package apiserver

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster/muster/internal/manager/store"
)

// CustomResourceDefinition has no fields, since there never is one.
type CustomResourceDefinition struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
}

// CustomResourceDefinitionList is always empty.
type CustomResourceDefinitionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []CustomResourceDefinition `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (d *CustomResourceDefinition) DeepCopyObject() runtime.Object {
	return &CustomResourceDefinition{TypeMeta: d.TypeMeta, ObjectMeta: *d.DeepCopy()}
}

// DeepCopyObject implements runtime.Object.
func (l *CustomResourceDefinitionList) DeepCopyObject() runtime.Object {
	return &CustomResourceDefinitionList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
}

// definitions is for Terraform's provider and Argo CD, which look among them before they take a kind's schema from OpenAPI.
func definitions() kind {
	return &resource[*CustomResourceDefinition]{
		version: schema.GroupVersion{Group: "apiextensions.k8s.io", Version: "v1"}, list: &CustomResourceDefinitionList{}, readOnly: true, shortNames: []string{"crd", "crds"},
		table:   store.NewTable[CustomResourceDefinition](store.Kind{Name: "customresourcedefinitions"}),
		columns: []column[*CustomResourceDefinition]{nameColumn[*CustomResourceDefinition]()},
	}
}
