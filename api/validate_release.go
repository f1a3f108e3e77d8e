package api

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// MaxReleaseFiles is the most files that a Release may list.
const MaxReleaseFiles = 256

// releaseFilePattern admits only names that are safe as a path under an agent's directory.
var releaseFilePattern = regexp.MustCompile(`^(cni/)?[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

// Validate returns all that is wrong with the release by itself.
func (r *Release) Validate() field.ErrorList {
	errs := validateSiteMeta(&r.ObjectMeta, func(name string, _ bool) []string {
		if !versionPattern.MatchString(name) || name != ReleaseName(SplitRelease(name)) {
			return []string{"must be the Kubernetes version, such as v1.34.3, or from the second revision on like v1.34.3-r2"}
		}
		return nil
	})
	errs = append(errs, r.Spec.Versions.validate(ProgramVersions{})...)
	path := field.NewPath("spec", "files")
	switch count := len(r.Spec.Files); {
	case count == 0:
		return append(errs, field.Required(path, "`muster release add` uploads the files and lists them"))
	case count > MaxReleaseFiles:
		return append(errs, field.TooMany(path, count, MaxReleaseFiles))
	}
	for i, file := range r.Spec.Files {
		errs = append(errs, file.validate(path.Index(i))...)
		if hasReleaseFile(r.Spec.Files[:i], file.Architecture, file.Name) {
			errs = append(errs, field.Invalid(path.Index(i).Child("name"), file.Name, "is listed twice for its architecture; remove one"))
		}
	}
	for _, architecture := range r.Architectures() {
		missing := slices.DeleteFunc(RequiredPrograms(), func(name string) bool { return hasReleaseFile(r.Spec.Files, architecture, name) })
		if len(missing) > 0 {
			errs = append(errs, field.Required(path, fmt.Sprintf("architecture %q also needs %s", architecture, strings.Join(missing, ", "))))
		}
	}
	return errs
}

// validate refuses a version that is malformed, or is not what an earlier one was known to be.
func (v ProgramVersions) validate(earlier ProgramVersions) (errs field.ErrorList) {
	is, was := v.ByFile(), earlier.ByFile()
	for _, file := range slices.Sorted(maps.Keys(is)) {
		name, _, _ := strings.Cut(file, "/")
		switch at, version := field.NewPath("spec", "versions", name), *is[file]; {
		case *was[file] != "" && *was[file] != version:
			errs = append(errs, field.Forbidden(at, "cannot change, since the files cannot; keep "+*was[file]))
		case earlier == ProgramVersions{} && version != "" && (!versionPattern.MatchString(version) || KubernetesOf(version) != version):
			errs = append(errs, field.Invalid(at, version, "must be three numbers after a v, such as v2.3.7"))
		}
	}
	return errs
}

func hasReleaseFile(files []ReleaseFile, architecture, name string) bool {
	return slices.ContainsFunc(files, func(file ReleaseFile) bool { return file.Architecture == architecture && file.Name == name })
}

func (f ReleaseFile) validate(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if !releaseFilePattern.MatchString(f.Name) || f.Name == "cni" {
		errs = append(errs, field.Invalid(path.Child("name"), f.Name, "must be NAME or cni/NAME, made of letters, digits, '.', '_' and '-'"))
	}
	if architectures := []string{"amd64", "arm64"}; !slices.Contains(architectures, f.Architecture) {
		errs = append(errs, field.NotSupported(path.Child("architecture"), f.Architecture, architectures))
	}
	if !IsDigest(f.Digest) {
		errs = append(errs, field.Invalid(path.Child("digest"), f.Digest, "must be sha256: followed by 64 lower-case hexadecimal digits"))
	}
	if f.Size <= 0 {
		errs = append(errs, field.Invalid(path.Child("size"), f.Size, "must be the file's length in bytes"))
	}
	return errs
}

// ValidateUpdate is Validate, and refuses every change to the files but adding an architecture. Unknown versions may be filled in.
func (r *Release) ValidateUpdate(old *Release) field.ErrorList {
	errs := r.Validate()
	if old.Spec.Versions != (ProgramVersions{}) {
		errs = append(errs, r.Spec.Versions.validate(old.Spec.Versions)...)
	}
	for _, architecture := range old.Architectures() {
		if !r.SameFiles(old, architecture) {
			errs = append(errs, field.Forbidden(field.NewPath("spec", "files"), fmt.Sprintf(
				"the files for %s cannot change, since hosts may run them; `muster release add` makes a new revision of other files", architecture)))
		}
	}
	return errs
}

func (r *Release) filesByName(architecture string) []ReleaseFile {
	files := slices.DeleteFunc(slices.Clone(r.Spec.Files), func(file ReleaseFile) bool { return file.Architecture != architecture })
	slices.SortFunc(files, func(a, b ReleaseFile) int { return strings.Compare(a.Name, b.Name) })
	return files
}
