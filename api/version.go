package api

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/semver"
)

// CompareVersions orders the names of Releases, oldest first.
func CompareVersions(a, b string) int {
	return cmp.Or(semver.Compare(KubernetesOf(a), KubernetesOf(b)), cmp.Compare(RevisionOf(a), RevisionOf(b)))
}

// SameMinor reports whether two Releases differ at most in their patch and revision.
func SameMinor(a, b string) bool { return semver.MajorMinor(a) == semver.MajorMinor(b) }

// NextMinor returns the minor version after a Release's, such as v1.35.
func NextMinor(version string) string {
	major, minor, _ := strings.Cut(semver.MajorMinor(version), ".")
	number, _ := strconv.Atoi(minor)
	return major + "." + strconv.Itoa(number+1)
}

// VersionObjection says why a cluster whose hosts run Releases from oldest to newest cannot move to target.
// It is empty if the cluster can, or runs nothing yet.
func VersionObjection(oldest, newest, target string) string {
	switch {
	case oldest == "":
	case CompareVersions(target, newest) < 0 && !SameMinor(target, newest):
		return fmt.Sprintf("it runs %s, and Kubernetes cannot go back a minor version. Make a new cluster, and restore a snapshot from before the upgrade into it", newest)
	case !SameMinor(target, oldest) && !SameMinor(target, NextMinor(oldest)):
		return fmt.Sprintf("it runs %s, and Kubernetes cannot skip a minor version. Upgrade to %s first, and wait until that has finished", oldest, NextMinor(oldest))
	}
	return ""
}
