package record

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
)

// Snapshots are served by the API, and SnapshotKeys, which are keyed like them and go with them, are not.
var (
	Snapshots    = declare[api.Snapshot](store.Kind{Name: "snapshots", Claims: snapshotEntries})
	SnapshotKeys = declare[DataKeys](store.Kind{Name: "snapshotkeys", Sealed: true})
)

// DataKeys are the keys without which a snapshot's Secrets cannot be read and its tokens do not work.
type DataKeys struct {
	metav1.ObjectMeta `json:"metadata"`

	ServiceAccountKey string `json:"serviceAccountKey"`
	EncryptionKey     []byte `json:"encryptionKey"`
}

// snapshotSpace finds Snapshots by their file. It is an index, whose entries cannot clash.
const snapshotSpace = "snapshot-file"

func snapshotEntries(object store.Object) []store.Claim {
	key := object.(*api.Snapshot).Status.Digest + " " + store.KeyOf(object)
	return []store.Claim{{Space: snapshotSpace, First: key, Last: key, What: "its file"}}
}

// IsSnapshotFile reports whether some Snapshot has the file.
func IsSnapshotFile(view store.View, digest string) bool {
	for range view.Owners(store.Claim{Space: snapshotSpace, First: digest + " ", Last: digest + " \xff"}) {
		return true
	}
	return false
}

// SnapshotsOf returns a cluster's Snapshots of one cause, oldest first.
func SnapshotsOf(view store.View, cluster *api.Cluster, cause api.SnapshotCause) []*api.Snapshot {
	snapshots := slices.DeleteFunc(slices.Collect(Snapshots.Prefix(view, store.KeyOf(cluster)+"-")), func(s *api.Snapshot) bool {
		return s.Status.ClusterUID != string(cluster.UID) || s.Status.Cause != cause
	})
	slices.SortStableFunc(snapshots, func(a, b *api.Snapshot) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return snapshots
}

// DeleteSnapshot leaves the file to the managers' pruning.
func DeleteSnapshot(tx *store.Tx, key string) {
	Snapshots.Delete(tx, key)
	SnapshotKeys.Delete(tx, key)
}

// OrderSnapshot must be called on a copy from Edit. An order that is open stands.
func (a *Allocation) OrderSnapshot(cause api.SnapshotCause, now time.Time) {
	if a.Snapshot == nil {
		_, cluster, _ := strings.Cut(a.Cluster, "/")
		name := fmt.Sprintf("%s-%s-%s", cluster, now.UTC().Format("20060102-150405"), rand.String(4))
		a.Snapshot = &SnapshotOrder{Name: name, Cause: cause, Since: now}
	}
}
