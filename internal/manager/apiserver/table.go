package apiserver

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/internal/text"
)

// column is one column of `kubectl get`.
type column[P object] struct {
	name string
	cell func(P) string
	// wide columns appear only with -o wide.
	wide bool
}

func nameColumn[P object]() column[P] { return column[P]{name: "Name", cell: P.GetName} }

func ageColumn[P object]() column[P] {
	return column[P]{name: "Age", cell: func(o P) string { return metatable.ConvertToHumanReadableDateType(o.GetCreationTimestamp()) }}
}

type table[P object] []column[P]

func (t table[P]) ConvertToTable(_ context.Context, source, options runtime.Object) (*metav1.Table, error) {
	result := &metav1.Table{}
	if asked, ok := options.(*metav1.TableOptions); !ok || asked == nil || !asked.NoHeaders {
		result.ColumnDefinitions = t.definitions()
	}
	if list, err := meta.ListAccessor(source); err == nil {
		result.ResourceVersion, result.Continue, result.RemainingItemCount = list.GetResourceVersion(), list.GetContinue(), list.GetRemainingItemCount()
	} else if single, ok := source.(P); ok {
		result.ResourceVersion = single.GetResourceVersion()
	}
	var err error
	result.Rows, err = metatable.MetaToTableRow(source, func(row runtime.Object, _ metav1.Object, _, _ string) ([]any, error) {
		cells := make([]any, len(t))
		for i, column := range t {
			cells[i] = "<none>"
			if typed, ok := row.(P); ok {
				cells[i] = cmp.Or(text.Line(column.cell(typed)), "<none>")
			}
		}
		return cells, nil
	})
	return result, err
}

func (t table[P]) definitions() []metav1.TableColumnDefinition {
	definitions := make([]metav1.TableColumnDefinition, len(t))
	for i, column := range t {
		definitions[i] = metav1.TableColumnDefinition{Name: column.name, Type: "string"}
		if column.name == "Name" {
			definitions[i].Format = "name"
		}
		if column.wide {
			definitions[i].Priority = 1
		}
	}
	return definitions
}
