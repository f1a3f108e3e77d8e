package apiserver

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
)

func releases(hasFile func(digest string) bool) kind {
	return &resource[*api.Release]{
		version: api.GroupVersion, table: record.Releases, list: &api.ReleaseList{},
		validate: func(release, old *api.Release) field.ErrorList {
			if old == nil {
				return append(release.Validate(), missingFiles(release, nil, hasFile)...)
			}
			return append(release.ValidateUpdate(old), missingFiles(release, old.Spec.Files, hasFile)...)
		},
		columns: []column[*api.Release]{
			nameColumn[*api.Release](),
			{name: "Architectures", cell: func(r *api.Release) string { return strings.Join(r.Architectures(), ",") }},
			{name: "Files", cell: func(r *api.Release) string { return strconv.Itoa(len(r.Spec.Files)) }},
			{name: "Size", cell: func(r *api.Release) string {
				var size int64
				for _, file := range r.Spec.Files {
					size += file.Size
				}
				return known(size, 1<<20, "%.0fMi")
			}},
			{name: "Revision", cell: func(r *api.Release) string { return strconv.Itoa(api.RevisionOf(r.Name)) }},
			versionColumn("Etcd", "etcd"), versionColumn("Containerd", "containerd"), versionColumn("Runc", "runc"), versionColumn("CNI", "cni/bridge"),
			ageColumn[*api.Release](),
		},
	}
}

func versionColumn(name, file string) column[*api.Release] {
	return column[*api.Release]{name: name, cell: func(r *api.Release) string {
		if !slices.ContainsFunc(r.Spec.Files, func(f api.ReleaseFile) bool { return f.Name == file }) {
			return "host's"
		}
		return cmp.Or(*r.Spec.Versions.ByFile()[file], "unknown")
	}}
}

// missingFiles is not an admission rule because it reads the disk, which a transaction must not.
func missingFiles(release *api.Release, accepted []api.ReleaseFile, hasFile func(digest string) bool) field.ErrorList {
	if len(release.Spec.Files) > api.MaxReleaseFiles {
		return nil
	}
	var errs field.ErrorList
	for i, file := range release.Spec.Files {
		if api.IsDigest(file.Digest) && !slices.Contains(accepted, file) && !hasFile(file.Digest) {
			errs = append(errs, field.Invalid(field.NewPath("spec", "files").Index(i).Child("digest"), file.Digest,
				fmt.Sprintf("the manager does not hold this file (%q); upload it with `muster release add`", file.Name)))
		}
	}
	return errs
}
