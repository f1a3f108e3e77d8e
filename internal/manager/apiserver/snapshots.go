package apiserver

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
)

func snapshots() kind {
	cluster := func(s *api.Snapshot) string { return s.Status.Cluster }
	return &resource[*api.Snapshot]{
		version: api.GroupVersion, table: record.Snapshots, list: &api.SnapshotList{}, namespaced: true,
		validate: func(_, old *api.Snapshot) field.ErrorList {
			if old == nil {
				return field.ErrorList{field.Forbidden(field.NewPath("status"), "only Muster makes Snapshots; `muster backup --help` says how to have one taken")}
			}
			return nil
		},
		selectable: map[string]func(*api.Snapshot) string{"status.cluster": cluster},
		columns: []column[*api.Snapshot]{
			nameColumn[*api.Snapshot](),
			{name: "Cluster", cell: cluster},
			{name: "Cause", cell: func(s *api.Snapshot) string { return string(s.Status.Cause) }},
			{name: "Version", cell: func(s *api.Snapshot) string { return s.Status.Version }},
			{name: "Size", cell: func(s *api.Snapshot) string { return fmt.Sprintf("%.1fMi", float64(s.Status.Size)/(1<<20)) }},
			ageColumn[*api.Snapshot](),
			{name: "Digest", wide: true, cell: func(s *api.Snapshot) string { return s.Status.Digest }},
		},
	}
}
