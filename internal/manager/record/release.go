package record

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// RevisionFormat is the first that has Releases with a revision in their names.
const RevisionFormat = 2

// NewestRelease returns the Release that a new cluster without a version gets, or nil.
func NewestRelease(view store.View) *api.Release { return Releases.Get(view, ReleaseFor(view, "", "")) }

// ReleaseFor is api.ChooseRelease among the site's.
func ReleaseFor(view store.View, version, current string) string {
	return api.ChooseRelease(Releases.All(view), version, current)
}

// ObjectionTo says why the cluster cannot move to a Release from one that a control-plane host runs, or returns "".
// A host that has not taken up its Release is left to its agent's own check.
func (a *Allocation) ObjectionTo(view store.View, target *api.Release) string {
	for _, claim := range a.Claims {
		if !claim.IsControlPlane() || claim.Runs.API.Version == target.Name || failsAt(Hosts.Get(view, claim.Host), protocol.StepFetchingRelease) {
			continue
		}
		if from := Releases.Get(view, claim.Runs.API.Version); from != nil {
			if why := cmp.Or(target.Objection(from), lostAddOn(ClusterOf(view, a), from, target)); why != "" {
				return why
			}
		}
	}
	return ""
}

// lostAddOn keeps a cluster from a Release that would leave the pods of an add-on without their program.
func lostAddOn(cluster *api.Cluster, from, target *api.Release) string {
	loses := func(name string) bool {
		isIt := func(file api.ReleaseFile) bool { return file.Name == name }
		return slices.ContainsFunc(from.Spec.Files, isIt) && !slices.ContainsFunc(target.Spec.Files, isIt)
	}
	const lacks = "Release %s has no %s, which the cluster runs. Add a revision that has it, or set %s"
	switch {
	case cluster == nil:
	case cluster.InEffect().Metrics != api.ProviderNone && loses(api.FileMetricsServer):
		return fmt.Sprintf(lacks, target.Name, api.FileMetricsServer, "spec.metrics: none")
	case cluster.InEffect().Ingress.Enabled && loses(api.FileTraefik):
		return fmt.Sprintf(lacks, target.Name, api.FileTraefik, "spec.ingress.enabled: false")
	}
	return ""
}

// ReleaseWantedBy returns the name of the Release that a cluster's spec leads to.
func ReleaseWantedBy(view store.View, cluster *api.Cluster) string {
	if allocation := AllocationFor(view, cluster); allocation != nil {
		return ReleaseFor(view, cluster.InEffect().Version, allocation.Version)
	}
	return ReleaseFor(view, cluster.InEffect().Version, FormerOf(view, cluster).Version)
}
