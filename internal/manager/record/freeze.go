package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// Restores has at most one record, SiteName.
var Restores = declare[Restore](store.Kind{Name: "restores"})

// Restore is the last time that the site's store was restored from a backup.
type Restore struct {
	metav1.ObjectMeta `json:"metadata"`

	// Epoch counts the restores.
	Epoch       int         `json:"epoch"`
	BackupTaken metav1.Time `json:"backupTaken"`
	// BackupRevision is the store's revision when the backup was taken.
	BackupRevision uint64 `json:"backupRevision,omitempty"`
	// BackupFormat is the format that the store had then.
	BackupFormat int `json:"backupFormat,omitempty"`
	// Frozen is set until an operator resumes.
	Frozen bool `json:"frozen,omitempty"`
	// SuspendsLogins is set until an operator has confirmed the OIDC logins of all the Tenants from before.
	SuspendsLogins bool `json:"suspendsLogins,omitempty"`
}

// Frozen reports whether the store may be older than what the hosts hold, and no operator has yet said to go on.
// Nothing is then allocated, wiped, powered, rolled out or pruned.
func Frozen(view store.View) bool {
	restore := Restores.Get(view, SiteName)
	return restore != nil && restore.Frozen
}

// Held reports whether a cluster must be left as it is: the site is Frozen, or a host of the cluster is unverified.
// A deletion is not held up by unverified hosts, since its wipes name their claims.
func Held(view store.View, cluster *api.Cluster) bool {
	if cluster != nil && cluster.DeletionTimestamp == nil {
		for range UnverifiedOf(view, string(cluster.UID)) {
			return true
		}
	}
	return Frozen(view)
}

// Released returns the keys of the clusters that a change may have made Held, or no longer Held.
func Released(view store.View, change store.Change) (keys []string) {
	for _, uid := range ReleasedAllocations(view, change) {
		if allocation := Allocations.Get(view, uid); allocation != nil {
			keys = append(keys, allocation.Cluster)
		}
	}
	// These also cover the clusters that have no allocation.
	if change.Kind == Restores.Kind {
		for cluster := range Clusters.All(view) {
			keys = append(keys, store.KeyOf(cluster))
		}
	}
	for _, unverified := range unverifiedIn(change) {
		if unverified.Holding != nil {
			keys = append(keys, unverified.Holding.Cluster)
		}
	}
	return keys
}

// ReleasedAllocations is Released for the names of allocations, which need not exist.
func ReleasedAllocations(view store.View, change store.Change) (uids []string) {
	if change.Kind == Restores.Kind {
		for allocation := range Allocations.All(view) {
			uids = append(uids, allocation.Name)
		}
	}
	for _, unverified := range unverifiedIn(change) {
		uids = append(uids, unverified.Clusters()...)
	}
	return uids
}

func unverifiedIn(change store.Change) (unverifiedHosts []*UnverifiedHost) {
	for _, side := range []store.Object{change.Before, change.After} {
		if unverified, ok := side.(*UnverifiedHost); ok {
			unverifiedHosts = append(unverifiedHosts, unverified)
		}
	}
	return unverifiedHosts
}
