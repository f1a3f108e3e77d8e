package apiserver

import (
	"strconv"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
)

func members() kind {
	leader := func(m *api.Member) string { return strconv.FormatBool(m.Status.Leader) }
	return &resource[*api.Member]{
		version: api.GroupVersion, table: record.Members, list: &api.MemberList{}, readOnly: true,
		selectable: map[string]func(*api.Member) string{"status.leader": leader},
		columns: []column[*api.Member]{
			nameColumn[*api.Member](),
			{name: "Leader", cell: leader},
			{name: "Address", cell: func(m *api.Member) string { return m.Status.Address }},
			{name: "Clusters", cell: func(m *api.Member) string { return strconv.Itoa(len(m.Status.Clusters)) }},
			{name: "Version", cell: func(m *api.Member) string { return m.Annotations[api.AnnotationVersion] }},
			{name: "Format", cell: func(m *api.Member) string { return strconv.Itoa(m.Format()) }},
			{name: "Store", cell: func(m *api.Member) string { return m.Annotations[api.AnnotationStore] }},
			ageColumn[*api.Member](),
			{name: "Assignment", wide: true, cell: func(m *api.Member) string { return strings.Join(m.Status.Clusters, ",") }},
		},
	}
}
