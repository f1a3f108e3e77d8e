package apiserver

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/internal/manager/record"
)

func events() kind {
	eventType := func(e *corev1.Event) string { return e.Type }
	reason := func(e *corev1.Event) string { return e.Reason }
	return &resource[*corev1.Event]{
		version: corev1.SchemeGroupVersion, table: record.Events, list: &corev1.EventList{}, namespaced: true, shortNames: []string{"ev"},
		validate: func(event, _ *corev1.Event) field.ErrorList {
			return apivalidation.ValidateObjectMeta(&event.ObjectMeta, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
		},
		selectable: map[string]func(*corev1.Event) string{
			"involvedObject.apiVersion":      func(e *corev1.Event) string { return e.InvolvedObject.APIVersion },
			"involvedObject.kind":            func(e *corev1.Event) string { return e.InvolvedObject.Kind },
			"involvedObject.namespace":       func(e *corev1.Event) string { return e.InvolvedObject.Namespace },
			"involvedObject.name":            func(e *corev1.Event) string { return e.InvolvedObject.Name },
			"involvedObject.uid":             func(e *corev1.Event) string { return string(e.InvolvedObject.UID) },
			"involvedObject.resourceVersion": func(e *corev1.Event) string { return e.InvolvedObject.ResourceVersion },
			"involvedObject.fieldPath":       func(e *corev1.Event) string { return e.InvolvedObject.FieldPath },
			"source":                         func(e *corev1.Event) string { return e.Source.Component },
			"reason":                         reason,
			"type":                           eventType,
		},
		columns: []column[*corev1.Event]{
			{name: "Last Seen", cell: func(e *corev1.Event) string { return metatable.ConvertToHumanReadableDateType(e.LastTimestamp) }},
			{name: "Type", cell: eventType},
			{name: "Reason", cell: reason},
			{name: "Object", cell: func(e *corev1.Event) string {
				return strings.ToLower(e.InvolvedObject.Kind) + "/" + e.InvolvedObject.Name
			}},
			{name: "Message", cell: func(e *corev1.Event) string { return e.Message }},
			{name: "Count", wide: true, cell: func(e *corev1.Event) string { return strconv.Itoa(int(e.Count)) }},
			{name: "Name", wide: true, cell: (*corev1.Event).GetName},
		},
	}
}
