package fleet

import (
	"bufio"
	"errors"
	"net/http"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/blob"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

func (f *Fleet) putSnapshot(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(downloadTimeout))
	if err := f.takeSnapshot(r); err != nil {
		route.Fail(w, err)
	}
}

// takeSnapshot makes the Snapshot only once the file is on every manager that could take it.
func (f *Fleet) takeSnapshot(r *http.Request) error {
	identity, err := f.Site.Agent(r)
	if err != nil {
		return err
	}
	view, err := f.Store.Sync(r.Context())
	if err != nil {
		return err
	}
	name, digest := r.PathValue("name"), r.PathValue("digest")
	if _, err := orderedFrom(view, identity.Name, name); err != nil {
		return err
	}
	// No program is gzip. A steward that passed one off as its snapshot would keep that file from every other host.
	content := bufio.NewReader(r.Body)
	if magic, _ := content.Peek(2); string(magic) != "\x1f\x8b" {
		return route.Errorf(http.StatusBadRequest, "a snapshot must be compressed with gzip")
	}
	if err := f.Files.Dir.Put(digest, content); errors.Is(err, blob.ErrTooLarge) {
		return route.Errorf(http.StatusRequestEntityTooLarge, "a snapshot may have at most 1 GiB when compressed; remove objects from the cluster")
	} else if err != nil {
		return route.Errorf(http.StatusInsufficientStorage, "the manager %s could not keep the snapshot: %v", f.Name, err)
	}
	path, _ := f.Files.Dir.Path(digest)
	file, err := os.Stat(path)
	if err != nil {
		return err
	}
	f.Files.Spread(r.Context(), digest)
	return f.Store.Update(r.Context(), func(tx *store.Tx) error {
		allocation, err := orderedFrom(tx, identity.Name, name)
		if err != nil {
			return err
		}
		return recordSnapshot(tx, allocation, digest, file.Size())
	})
}

// orderedFrom returns the allocation whose steward the host is, if that has been asked for the snapshot.
func orderedFrom(view store.View, host, name string) (*record.Allocation, error) {
	allocation, _ := record.HolderOf(view, host)
	if allocation == nil || allocation.Steward != host || allocation.Snapshot == nil || allocation.Snapshot.Name != name || record.ClusterOf(view, allocation) == nil {
		return nil, route.Errorf(http.StatusForbidden, "host %q has no order for that snapshot", host)
	}
	return allocation, nil
}

func recordSnapshot(tx *store.Tx, allocation *record.Allocation, digest string, size int64) error {
	cluster, keys, order := record.ClusterOf(tx, allocation), record.Authorities.Get(tx, allocation.Name), allocation.Snapshot
	namespace, _, _ := strings.Cut(allocation.Cluster, "/")
	named := metav1.ObjectMeta{Namespace: namespace, Name: order.Name}
	_, version := allocation.Versions()
	snapshot := &api.Snapshot{ObjectMeta: named, Status: api.SnapshotStatus{
		Cluster: cluster.Name, ClusterUID: allocation.Name, Cause: order.Cause, Version: version,
		ServiceCIDRs: record.Strings(record.Prefixes(allocation.Services)), Digest: digest, Size: size,
	}}
	snapshot.UID, snapshot.CreationTimestamp, snapshot.Labels = uuid.NewUUID(), metav1.Now(), map[string]string{api.LabelCluster: cluster.Name}

	if older := record.SnapshotsOf(tx, cluster, order.Cause); !record.Held(tx, cluster) {
		for _, old := range older[:max(0, len(older)+1-cluster.Spec.Backup.Kept())] {
			record.DeleteSnapshot(tx, store.KeyOf(old))
		}
	}
	next := allocation.Edit()
	if next.Snapshot = nil; order.Cause == api.SnapshotUpgrade {
		next.SavedFor = next.Version
	}
	return errors.Join(
		record.Snapshots.Put(tx, snapshot),
		record.SnapshotKeys.Put(tx, &record.DataKeys{ObjectMeta: named, ServiceAccountKey: keys.ServiceAccountKey, EncryptionKey: keys.EncryptionKey}),
		record.Allocations.Put(tx, next),
		record.AddEvent(tx, "Cluster", cluster, record.Event{Reason: "SnapshotTaken", Message: "took a snapshot of etcd: " + string(order.Cause)}))
}

// mayFetch keeps a snapshot from every host but the one that is to be restored from it.
func mayFetch(view store.View, host, digest string) bool {
	if !record.IsSnapshotFile(view, digest) {
		return true
	}
	allocation, member := record.HolderOf(view, host)
	return member != nil && allocation.Restore != nil && allocation.Restore.From.Digest == digest && allocation.Restore.Seated == member.Seated
}
