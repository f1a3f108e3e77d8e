package record

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/rollout"
)

// StoredOptions have their allocation's name for a namespace, and their digest for a name. They live while the spec asks for them or a host runs them.
var StoredOptions = declare[Options](store.Kind{Name: "options", Sealed: true})

// Options are a tenant's settings as they were when a host was given them. The spec and its Secrets may have changed since.
type Options struct {
	metav1.ObjectMeta `json:"metadata"`

	Options protocol.Options `json:"options"`
}

// mostPruned keeps a transaction within what every store takes. The next one prunes more.
const mostPruned = 16

// PruneOptions deletes Options of an allocation that are not wanted, and that none of its hosts runs.
func PruneOptions(tx *store.Tx, allocation *Allocation, wanted map[string]*Options) {
	unused := slices.DeleteFunc(slices.Collect(StoredOptions.Prefix(tx, allocation.Name+"/")), func(options *Options) bool {
		return wanted[options.Name] != nil || slices.ContainsFunc(allocation.Claims, func(c Claim) bool {
			return c.Runs.API.Options == options.Name || c.Runs.Controllers.Options == options.Name || c.Runs.Node.Options == options.Name
		})
	})
	for _, options := range unused[:min(len(unused), mostPruned)] {
		StoredOptions.Delete(tx, store.KeyOf(options))
	}
}

// Rollout returns what the allocation knows of its rollout. Take stores what has become of it.
func (a *Allocation) Rollout() *rollout.Cluster {
	c, hosts := &rollout.Cluster{Progress: a.Progress}, make([]rollout.Host, len(a.Claims))
	for i, claim := range a.Claims {
		if !claim.IsWiping() {
			hosts[i] = rollout.Host{State: claim.State, Name: claim.Host, Group: claim.Group}
			c.Hosts = append(c.Hosts, &hosts[i])
		}
	}
	return c
}

// Take must be called on a copy from Edit.
func (a *Allocation) Take(c *rollout.Cluster) {
	a.Progress = c.Progress
	for _, host := range c.Hosts {
		a.ClaimOn(host.Name).State = host.State
	}
}

// Versions returns the oldest and the newest Release that the cluster's nodes run.
func (a *Allocation) Versions() (oldest, newest string) {
	if oldest, newest = rollout.Versions(a.Rollout().Hosts); oldest == "" {
		return a.Version, a.Version
	}
	return oldest, newest
}

// Uses reports whether the cluster needs a Release.
func (a *Allocation) Uses(version string) bool {
	return a.Version == version || slices.ContainsFunc(a.Claims, func(c Claim) bool {
		return c.Runs.API.Version == version || c.Runs.Controllers.Version == version || c.Runs.Node.Version == version
	})
}

// ServesAPI reports whether the host runs an API server.
func (c Claim) ServesAPI() bool { return c.IsControlPlane() && c.EtcdPhase() == lifecycle.EtcdVoting }

// OutdateConditions goes with a change to a cluster that is no change of its spec. Whoever waits for the cluster then does not
// take its old conditions for the outcome. The change to the allocation brings new ones.
func OutdateConditions(tx *store.Tx, cluster *api.Cluster) error {
	outdated := cluster.DeepCopy()
	for i := range outdated.Status.Conditions {
		outdated.Status.Conditions[i].ObservedGeneration = 0
	}
	if outdated.Status.ObservedGeneration != 0 {
		outdated.Status.ObservedGeneration = api.NotObserved
	}
	return Clusters.Put(tx, outdated)
}
