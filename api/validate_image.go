package api

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The largest files that an Image may have, in bytes.
const (
	MaxImageDisk     int64 = 256 << 30
	MaxInstallerFile int64 = 1 << 30
)

// InstallerFileNames returns the names that an installer's files may have. Every installer has the first two.
func InstallerFileNames() []string {
	return []string{InstallerKernel, InstallerInitramfs, InstallerShim, InstallerGRUBNet, InstallerGRUBCD, InstallerIPXE}
}

// Files returns the length of each of the Image's files, by digest.
func (i *Image) Files() map[string]int64 {
	files := map[string]int64{i.Spec.Disk.Digest: i.Spec.Disk.Size}
	for _, file := range i.Spec.Installer {
		files[file.Digest] = file.Size
	}
	return files
}

// Validate returns all that is wrong with the image by itself.
func (i *Image) Validate() field.ErrorList {
	errs := validateSiteMeta(&i.ObjectMeta, func(name string, _ bool) []string { return validation.IsDNS1123Subdomain(name) })
	spec := field.NewPath("spec")
	if architectures := []string{"amd64", "arm64"}; !slices.Contains(architectures, i.Spec.Architecture) {
		errs = append(errs, field.NotSupported(spec.Child("architecture"), i.Spec.Architecture, architectures))
	}
	errs = append(errs, i.Spec.Disk.validate(spec.Child("disk"))...)
	return append(errs, validateInstaller(spec.Child("installer"), i.Spec.Installer)...)
}

// ValidateUpdate is Validate, and refuses every change to the spec.
func (i *Image) ValidateUpdate(old *Image) field.ErrorList {
	errs := i.Validate()
	if !equality.Semantic.DeepEqual(i.Spec, old.Spec) {
		errs = append(errs, field.Forbidden(field.NewPath("spec"), "cannot change, since hosts may run it; `muster image add` makes an Image of other files under a new name"))
	}
	return errs
}

func (d ImageDisk) validate(path *field.Path) field.ErrorList {
	if d == (ImageDisk{}) {
		return field.ErrorList{field.Required(path, "`muster image add` uploads the disk and describes it")}
	}
	errs := validateImageFile(path, d.Digest, d.Size, MaxImageDisk)
	if d.SectorSize != 512 && d.SectorSize != 4096 {
		return append(errs, field.Invalid(path.Child("sectorSize"), d.SectorSize, "must be 512 or 4096"))
	}
	if d.RawSize <= 0 || d.RawSize > MaxImageDisk || d.RawSize%int64(d.SectorSize) != 0 {
		errs = append(errs, field.Invalid(path.Child("rawSize"), d.RawSize, "must be the disk's length in bytes: whole sectors, and at most 256 GiB"))
	}
	return errs
}

func validateInstaller(path *field.Path, files []InstallerFile) (errs field.ErrorList) {
	names := InstallerFileNames()
	if len(files) > len(names) {
		return field.ErrorList{field.TooMany(path, len(files), len(names))}
	}
	has := map[string]bool{}
	for i, file := range files {
		switch at := path.Index(i).Child("name"); {
		case !slices.Contains(names, file.Name):
			errs = append(errs, field.NotSupported(at, file.Name, names))
		case has[file.Name]:
			errs = append(errs, field.Duplicate(at, file.Name))
		}
		has[file.Name] = true
		errs = append(errs, validateImageFile(path.Index(i), file.Digest, file.Size, MaxInstallerFile)...)
	}
	if len(files) > 0 && (!has[InstallerKernel] || !has[InstallerInitramfs]) {
		errs = append(errs, field.Required(path, "an installer needs both kernel and initramfs; `muster image build` makes them"))
	}
	return errs
}

func validateImageFile(path *field.Path, digest string, size, most int64) (errs field.ErrorList) {
	if !IsDigest(digest) {
		errs = append(errs, field.Invalid(path.Child("digest"), digest, "must be sha256: followed by 64 lower-case hexadecimal digits"))
	}
	if size <= 0 || size > most {
		errs = append(errs, field.Invalid(path.Child("size"), size, "must be the file's length in bytes: at most 256 GiB for a disk, and 1 GiB for the others"))
	}
	return errs
}
