package apiserver

import (
	"cmp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
)

func images(hasFile func(digest string) bool) kind {
	return &resource[*api.Image]{
		version: api.GroupVersion, table: record.Images, list: &api.ImageList{},
		validate: func(image, old *api.Image) field.ErrorList {
			if old != nil {
				return image.ValidateUpdate(old)
			}
			if errs := image.Validate(); len(errs) > 0 {
				return errs
			}
			return missingImageFiles(image, hasFile)
		},
		columns: []column[*api.Image]{
			nameColumn[*api.Image](),
			{name: "Architecture", cell: func(i *api.Image) string { return i.Spec.Architecture }},
			{name: "Disk", cell: func(i *api.Image) string { return known(i.Spec.Disk.RawSize, 1<<20, "%.0fMi") }},
			{name: "Compressed", cell: func(i *api.Image) string { return known(i.Spec.Disk.Size, 1<<20, "%.0fMi") }},
			{name: "Sector", cell: func(i *api.Image) string { return strconv.Itoa(int(i.Spec.Disk.SectorSize)) }},
			{name: "Installer", cell: func(i *api.Image) string {
				var names []string
				for _, file := range i.Spec.Installer {
					names = append(names, file.Name)
				}
				return cmp.Or(strings.Join(names, ","), "borrowed")
			}},
			ageColumn[*api.Image](),
		},
	}
}

func missingImageFiles(image *api.Image, hasFile func(digest string) bool) (errs field.ErrorList) {
	need := func(path *field.Path, digest string) {
		if !hasFile(digest) {
			errs = append(errs, field.Invalid(path.Child("digest"), digest, "the manager does not hold this file; upload it with `muster image add`"))
		}
	}
	need(field.NewPath("spec", "disk"), image.Spec.Disk.Digest)
	for i, file := range image.Spec.Installer {
		need(field.NewPath("spec", "installer").Index(i), file.Digest)
	}
	return errs
}
