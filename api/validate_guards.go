package api

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	maxWipePaths = 64
	maxPathBytes = 1024
)

// SystemDir is a directory that no wipe may erase.
// +kubebuilder:object:generate=false
type SystemDir struct {
	Path string
	// Shared means that applications keep things in it, and those may be erased.
	Shared bool
}

// SystemDirs returns the directories that no wipe may erase.
func SystemDirs() []SystemDir {
	var dirs []SystemDir
	for dir := range strings.FieldsSeq("/ /var /var/lib /var/log /var/cache /var/spool /var/tmp /tmp /opt /mnt /media") {
		dirs = append(dirs, SystemDir{Path: dir, Shared: true})
	}
	for dir := range strings.FieldsSeq(`/bin /boot /dev /efi /etc /home /lib /lib32 /lib64 /nix /ostree /proc /root /run /sbin /snap /sys /sysroot /usr
		/var/lock /var/run /var/lib/apt /var/lib/dpkg /var/lib/muster /var/lib/rpm /var/lib/systemd`) {
		dirs = append(dirs, SystemDir{Path: dir})
	}
	return dirs
}

// Forbids reports whether erasing a clean, absolute path would harm the directory.
func (d SystemDir) Forbids(erased string) bool {
	return PathWithin(d.Path, erased) || !d.Shared && PathWithin(erased, d.Path)
}

// PathWithin reports whether a clean, absolute path is dir or lies below it.
func PathWithin(inner, dir string) bool {
	return inner == dir || strings.HasPrefix(inner, strings.TrimSuffix(dir, "/")+"/")
}

// CheckWipePath says why a path may not be erased, as far as its text tells.
func CheckWipePath(erased string) error {
	switch {
	case len(erased) > maxPathBytes || strings.ContainsFunc(erased, unicode.IsControl):
		return fmt.Errorf("must be one line of at most %d bytes", maxPathBytes)
	case !path.IsAbs(erased) || slices.Contains(strings.Split(erased, "/"), ".."):
		return errors.New("must be an absolute path without .., such as /var/lib/rook")
	case strings.ContainsAny(erased, "*?"):
		return errors.New("patterns are not expanded; list each path")
	}
	for _, dir := range SystemDirs() {
		if dir.Forbids(path.Clean(erased)) {
			return fmt.Errorf("%s is the system's; name a directory of the cluster's own, such as /var/lib/rook", dir.Path)
		}
	}
	return nil
}

func (w *Wipe) validate(at *field.Path) field.ErrorList {
	errs := append(validateChoice(at.Child("policy"), w.Policy, WipeReset, WipeQuarantine), validateChoice(at.Child("volumes"), w.Volumes, VolumesKeep, VolumesErase)...)
	if len(w.Paths) > maxWipePaths {
		return append(errs, field.TooMany(at.Child("paths"), len(w.Paths), maxWipePaths))
	}
	for i, erased := range w.Paths {
		if err := CheckWipePath(erased); err != nil {
			errs = append(errs, field.Invalid(at.Child("paths").Index(i), erased[:min(len(erased), maxPathBytes)], err.Error()))
		}
	}
	return errs
}
