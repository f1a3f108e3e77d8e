package record

import (
	"iter"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// Snapshots are served by the API, and SnapshotKeys, which are keyed like them and go with them, are not.
var (
	Snapshots    = declare[api.Snapshot](store.Kind{Name: "snapshots", Indexes: []*store.Index{snapshotsByFile}})
	SnapshotKeys = declare[DataKeys](store.Kind{Name: "snapshotkeys", Sealed: true})
)

// DataKeys are the keys without which a snapshot's Secrets cannot be read and its tokens do not work.
// The key of its file comes from SpecKey, or else from EncryptionKey, so neither may change.
type DataKeys struct {
	metav1.ObjectMeta `json:"metadata"`

	ServiceAccountKey string `json:"serviceAccountKey"`
	EncryptionKey     []byte `json:"encryptionKey"`
	// OtherEncryptionKeys are those that some of its Secrets may need instead.
	OtherEncryptionKeys [][]byte `json:"otherEncryptionKeys,omitempty"`
	// SpecKey opens the Cluster, Apps and Secrets at the head of the file. Snapshots of format 1 have none.
	SpecKey []byte `json:"specKey,omitempty"`
}

var snapshotsByFile = indexBy(func(s *api.Snapshot) []string { return []string{s.Status.Digest} })

// SnapshotsWithFile yields the keys of the Snapshots that have a file.
func SnapshotsWithFile(view store.View, digest string) iter.Seq[string] {
	return indexed(view, snapshotsByFile, digest)
}

// IsSnapshotFile reports whether some Snapshot has the file.
func IsSnapshotFile(view store.View, digest string) bool {
	for range SnapshotsWithFile(view, digest) {
		return true
	}
	return false
}

// SnapshotsNamed returns the Snapshots of every cluster that has had a name, oldest first.
func SnapshotsNamed(view store.View, namespace, cluster string) []*api.Snapshot {
	snapshots := slices.DeleteFunc(slices.Collect(Snapshots.Prefix(view, store.Key(namespace, cluster)+"-")), func(s *api.Snapshot) bool {
		return s.Status.Cluster != cluster
	})
	slices.SortStableFunc(snapshots, func(a, b *api.Snapshot) int { return a.Compare(b) })
	return snapshots
}

// SnapshotsOf returns a cluster's Snapshots of one cause, oldest first.
func SnapshotsOf(view store.View, cluster *api.Cluster, cause api.SnapshotCause) []*api.Snapshot {
	return slices.DeleteFunc(SnapshotsNamed(view, cluster.Namespace, cluster.Name), func(s *api.Snapshot) bool {
		return s.Status.ClusterUID != string(cluster.UID) || s.Status.Cause != cause
	})
}

// RestorerOf returns a cluster that is being restored from a Snapshot, or waits for hosts to be; or nil.
func RestorerOf(view store.View, snapshot *api.Snapshot) *api.Cluster {
	for cluster := range Clusters.Prefix(view, snapshot.Namespace+"/") {
		allocation, revival := AllocationFor(view, cluster), Revivals.Get(view, string(cluster.UID))
		restore := OrdersOf(view, allocation).Restore
		if restore != nil && restore.From.Digest == snapshot.Status.Digest || revival != nil && revival.Snapshot == store.KeyOf(snapshot) {
			return cluster
		}
	}
	return nil
}

// SnapshotProblem returns why the steward says that its snapshot keeps failing, or "".
func SnapshotProblem(view store.View, allocation *Allocation) string {
	if seen := Observations.Get(view, allocation.Name); seen != nil && seen.Steward == allocation.Steward && seen.Report.Etcd != nil {
		return seen.Report.Etcd.SnapshotProblem
	}
	return ""
}

// AwaitsLastSnapshot reports whether a cluster is being deleted, and its last snapshot may be yet to come. The cluster may be nil.
func AwaitsLastSnapshot(view store.View, cluster *api.Cluster) bool {
	if cluster == nil || cluster.DeletionTimestamp == nil || cluster.InEffect().Backup.SkipLast {
		return false
	}
	allocation := AllocationFor(view, cluster)
	return allocation != nil && slices.ContainsFunc(allocation.Claims, func(c Claim) bool { return !c.IsWiping() })
}

// deletedTogether is how long before its cluster an App may be deleted by the same command.
const deletedTogether = 5 * time.Second

// GoesWith reports whether an App belongs in a snapshot of a cluster. That includes one that was deleted along with the cluster,
// as by deleting a whole file, and leaves out one that was applied for the next cluster of the name.
func GoesWith(app *api.App, cluster *api.Cluster) bool {
	deleted := cluster.DeletionTimestamp
	if app.Spec.Cluster != cluster.Name || app.DeletionTimestamp != nil && (deleted == nil || deleted.Sub(app.DeletionTimestamp.Time) > deletedTogether) {
		return false
	}
	if app.Status.ClusterUID != "" {
		return app.Status.ClusterUID == cluster.UID
	}
	return deleted == nil || app.CreationTimestamp.Before(deleted)
}

// DeleteSnapshot leaves the file to the managers' pruning.
func DeleteSnapshot(tx *store.Tx, key string) {
	Snapshots.Delete(tx, key)
	SnapshotKeys.Delete(tx, key)
}
