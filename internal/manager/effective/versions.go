package effective

import (
	"fmt"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// detour returns the version that a cluster must run in place of its template's, or "" if it can move straight to that.
func detour(view store.View, cluster *api.Cluster, wanted string) string {
	allocation := record.AllocationFor(view, cluster)
	if allocation == nil || wanted == "" {
		return ""
	}
	oldest, newest := allocation.Versions()
	if api.VersionObjection(oldest, newest, wanted) == "" {
		return ""
	}
	if steps, _ := Steps(view, newest, wanted); len(steps) > 1 && api.SameMinor(oldest, newest) {
		return steps[0]
	}
	return newest
}

// Steps returns the Releases that lead from one to a version: the newest of each minor version between them, and then that version.
// There are none to an earlier minor version, or if the version allows the Release.
func Steps(view store.View, from, wanted string) (steps []string, err error) {
	if from == "" || api.AllowsRelease(wanted, from) || api.CompareVersions(wanted, from) < 0 && !api.SameMinor(wanted, from) {
		return nil, nil
	}
	for api.VersionObjection(from, from, wanted) != "" {
		minor, next := api.NextMinor(from), ""
		for release := range record.Releases.All(view) {
			if api.SameMinor(release.Name, minor) && api.CompareVersions(release.Name, next) > 0 {
				next = release.Name
			}
		}
		if next == "" {
			return nil, fmt.Errorf("it must go through Kubernetes %s on its way to %s, and the site has no such Release. Have an administrator add one with `muster release add VERSION`", minor, wanted)
		}
		steps, from = append(steps, next), next
	}
	return append(steps, wanted), nil
}

// Wanted returns the version that a cluster is to end at with a revision.
func Wanted(cluster *api.Cluster, revision *record.TemplateRevision) string {
	if cluster.Spec.Version != "" && !api.IsLocked(revision.Locked, "version") {
		return cluster.Spec.Version
	}
	return revision.Cluster.Version
}

// IsAhead reports whether a cluster runs a later minor version than it is to, and so stays there.
func IsAhead(cluster *api.Cluster, revision *record.TemplateRevision) bool {
	wanted, newest := Wanted(cluster, revision), Newest(cluster)
	return wanted != "" && api.CompareVersions(wanted, newest) < 0 && !api.SameMinor(wanted, newest)
}

// Newest returns the newest Release that a host of a cluster runs, or "".
func Newest(cluster *api.Cluster) string {
	if cluster.Status.UpgradingTo != "" {
		return cluster.Status.UpgradingTo
	}
	return cluster.Status.Version
}
