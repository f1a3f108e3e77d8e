package api

import (
	"cmp"
	"iter"
	"strconv"
	"strings"
)

// SplitRelease returns the Kubernetes version in a Release's name or a spec.version, and the revision that it names, or 0.
func SplitRelease(name string) (kubernetes string, revision int) {
	kubernetes, suffix, _ := strings.Cut(name, "-r")
	if revision, err := strconv.Atoi(suffix); err == nil && revision > 0 {
		return kubernetes, revision
	}
	return name, 0
}

// KubernetesOf returns the Kubernetes version in a Release's name or a spec.version.
func KubernetesOf(name string) string {
	kubernetes, _ := SplitRelease(name)
	return kubernetes
}

// RevisionOf returns the revision of the Release that has a name.
func RevisionOf(name string) int {
	_, revision := SplitRelease(name)
	return max(revision, 1)
}

// ReleaseName returns the name of a revision. The first has that of its Kubernetes version.
func ReleaseName(kubernetes string, revision int) string {
	if revision <= 1 {
		return kubernetes
	}
	return ExactVersion(kubernetes, revision)
}

// ExactVersion returns the spec.version that asks for one revision and no other.
func ExactVersion(kubernetes string, revision int) string {
	return kubernetes + "-r" + strconv.Itoa(revision)
}

// AllowsRelease reports whether a cluster with a spec.version, which may be empty, may run the Release of a name.
func AllowsRelease(version, name string) bool {
	kubernetes, revision := SplitRelease(version)
	return version == "" || kubernetes == KubernetesOf(name) && (revision == 0 || revision == RevisionOf(name))
}

// ChooseRelease returns the name of the Release for a spec.version: the cluster's current one, if it has any and the
// version allows it, and otherwise the newest that the version allows. That Release may not exist.
func ChooseRelease(releases iter.Seq[*Release], version, current string) string {
	if current != "" && AllowsRelease(version, current) {
		return current
	}
	var newest string
	for release := range releases {
		if AllowsRelease(version, release.Name) && (version != "" || release.Unsupported() == "") && CompareVersions(release.Name, newest) > 0 {
			newest = release.Name
		}
	}
	return cmp.Or(newest, ReleaseName(SplitRelease(version)))
}
