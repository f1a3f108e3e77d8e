package fleet

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/backup/saved"
	"github.com/muster/muster/internal/manager/filestore"
	"github.com/muster/muster/internal/manager/filestore/atrest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

const (
	// progressInterval is how often an order notes that its snapshot is still arriving.
	progressInterval = 10 * time.Second
	// mostPruned keeps a transaction within what every store takes.
	mostPruned = 16
)

func (f *Fleet) PutSnapshot(w http.ResponseWriter, r *http.Request) {
	if err := f.takeSnapshot(r, filestore.Body(w, r)); err != nil {
		route.Fail(w, err)
	}
}

// takeSnapshot makes the Snapshot only once the file is on every manager that could take it.
func (f *Fleet) takeSnapshot(r *http.Request, body io.Reader) error {
	identity, err := f.Site.Agent(r)
	if err != nil {
		return err
	}
	ctx, name := r.Context(), r.PathValue("name")
	view, err := f.Store.Sync(ctx)
	if err != nil {
		return err
	}
	allocation, order, err := orderedFrom(view, identity.Name, name)
	if err != nil {
		return err
	}
	if digest := r.PathValue("digest"); digest != protocol.Streamed {
		body = blob.Verified(body, digest)
	}
	content := bufio.NewReader(body)
	if magic, _ := content.Peek(2); string(magic) != "\x1f\x8b" {
		return route.Errorf(http.StatusBadRequest, "a snapshot must be compressed with gzip")
	}
	cluster, cause := record.ClusterOf(view, allocation), order.Cause
	declared := saved.Gather(view, cluster)
	head, key, err := declared.Seal()
	if err != nil {
		return err
	}
	var fileKey keyring.Ring
	if atrest.IsDue(view) {
		fileKey = atrest.KeyFrom(&record.DataKeys{SpecKey: key})
	}

	defer f.noteProgress(ctx, identity.Name, name)()
	digest, size, err := f.Files.Add(fileKey, io.MultiReader(bytes.NewReader(head), content))
	if errors.Is(err, blob.ErrTooLarge) {
		return route.Errorf(http.StatusRequestEntityTooLarge, "the snapshot is larger than etcd's own limit of 8 GiB; remove objects from the cluster")
	} else if err != nil {
		return route.Errorf(http.StatusInsufficientStorage, "the manager %s could not keep the snapshot: %v", f.Name, err)
	}
	defer f.Files.Expect(digest, fileKey)()
	f.Files.Spread(ctx, digest)
	snapshot := &api.Snapshot{
		ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: name, UID: uuid.NewUUID(), Labels: map[string]string{api.LabelCluster: cluster.Name}},
		Status: api.SnapshotStatus{
			Cluster: cluster.Name, ClusterUID: allocation.Name, Cause: cause, Version: declared.Former.Version,
			ServiceCIDRs: record.Strings(record.Prefixes(allocation.Services)), HasSpec: true, Digest: digest, Size: size,
		},
	}
	// The steward leaves as soon as its plan shows that the snapshot has arrived.
	return f.recordSnapshot(context.WithoutCancel(ctx), identity.Name, snapshot, key)
}

// noteProgress keeps an order from being judged overdue, until stop is called. An upload that stands still ends by itself.
func (f *Fleet) noteProgress(ctx context.Context, host, name string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var noting sync.WaitGroup
	noting.Go(func() {
		_ = wait.PollUntilContextCancel(ctx, progressInterval, false, func(ctx context.Context) (bool, error) {
			// A note that is lost is made up for by the next.
			_ = f.Store.Update(ctx, func(tx *store.Tx) error {
				allocation, _, err := orderedFrom(tx, host, name)
				if err != nil || record.SnapshotProblem(tx, allocation) != "" {
					return err
				}
				return record.ExtendSnapshotOrder(tx, allocation)
			})
			return false, nil
		})
	})
	return func() {
		cancel()
		noting.Wait()
	}
}

// orderedFrom returns the allocation whose steward the host is, if that has been asked for the snapshot.
func orderedFrom(view store.View, host, name string) (*record.Allocation, *record.SnapshotOrder, error) {
	allocation, _ := record.HolderOf(view, host)
	order := record.OrdersOf(view, allocation).Snapshot
	if order == nil || order.Name != name || allocation.Steward != host || record.ClusterOf(view, allocation) == nil {
		return nil, nil, route.Errorf(http.StatusForbidden, "host %q has no order for that snapshot", host)
	}
	return allocation, order, nil
}

// recordSnapshot also prunes. Whatever it is cut off from pruning goes with the next snapshot.
func (f *Fleet) recordSnapshot(ctx context.Context, host string, snapshot *api.Snapshot, specKey []byte) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	more := false
	err := f.Store.Update(ctx, func(tx *store.Tx) error {
		allocation, order, err := orderedFrom(tx, host, snapshot.Name)
		if err != nil {
			return err
		}
		keys, cause := record.Authorities.Get(tx, allocation.Name), snapshot.Status.Cause
		snapshot.CreationTimestamp = metav1.NewTime(order.Now())
		snapshot.Status.Serial = 1
		for _, earlier := range record.SnapshotsNamed(tx, snapshot.Namespace, snapshot.Status.Cluster) {
			snapshot.Status.Serial = max(snapshot.Status.Serial, earlier.Status.Serial+1)
		}
		more = prune(tx, snapshot)
		return errors.Join(
			record.Snapshots.Put(tx, snapshot),
			record.SnapshotKeys.Put(tx, &record.DataKeys{
				ObjectMeta:        metav1.ObjectMeta{Namespace: snapshot.Namespace, Name: snapshot.Name},
				ServiceAccountKey: keys.ServiceAccountKey, EncryptionKey: keys.EncryptionKey, OtherEncryptionKeys: keys.OtherEncryptionKeys(), SpecKey: specKey,
			}),
			record.CloseSnapshotOrder(tx, allocation),
			record.AddEvent(tx, "Cluster", record.ClusterOf(tx, allocation), record.Event{Reason: "SnapshotTaken", Message: "took a snapshot of etcd: " + string(cause)}))
	})
	for err == nil && more {
		err = f.Store.Update(ctx, func(tx *store.Tx) error {
			more = prune(tx, snapshot)
			return nil
		})
	}
	return err
}

// prune deletes some of the snapshots that a new one takes beyond spec.backup.keep, and reports whether more are to go.
func prune(tx *store.Tx, newest *api.Snapshot) (more bool) {
	cluster := record.Clusters.Get(tx, store.Key(newest.Namespace, newest.Status.Cluster))
	if cluster == nil || string(cluster.UID) != newest.Status.ClusterUID || newest.Status.Cause == api.SnapshotLast || record.Held(tx, cluster) {
		return false
	}
	older := slices.DeleteFunc(record.SnapshotsOf(tx, cluster, newest.Status.Cause), func(s *api.Snapshot) bool { return s.Name == newest.Name })
	surplus := slices.DeleteFunc(older[:max(0, len(older)+1-cluster.InEffect().Backup.Kept())], func(s *api.Snapshot) bool { return record.RestorerOf(tx, s) != nil })
	for _, old := range surplus[:min(len(surplus), mostPruned)] {
		record.DeleteSnapshot(tx, store.KeyOf(old))
	}
	return len(surplus) > mostPruned
}

// mayFetch keeps a snapshot from every host but the one that is to be restored from it.
func mayFetch(view store.View, host, digest string) bool {
	if !record.IsSnapshotFile(view, digest) {
		return true
	}
	allocation, claim := record.HolderOf(view, host)
	restore := record.OrdersOf(view, allocation).Restore
	return restore != nil && restore.From.Digest == digest && restore.EtcdData == claim.EtcdData
}

// A snapshot changes nothing in a cluster, so its order is no part of a plan's digest: the cluster stays rolled out, and its
// reports current. But an agent takes up only a plan with a new digest, so on the way there the digest is marked, and on the way back unmarked.
const orderMark = "+"

func markSnapshotOrder(plan protocol.Plan) protocol.Plan {
	if node := plan.Node; node != nil && node.Steward != nil && node.Steward.Orders.Snapshot != "" {
		marked := *node
		marked.Digest += orderMark + node.Steward.Orders.Snapshot
		plan.Node = &marked
	}
	return plan
}

func unmarkSnapshotOrder(report *protocol.Report) *protocol.Report {
	unmark := func(digest *string) { *digest, _, _ = strings.Cut(*digest, orderMark) }
	if report.Progress != nil {
		unmark(&report.Progress.Plan)
	}
	if report.Holding != nil {
		unmark(&report.Holding.Plan)
	}
	if report.Cluster != nil {
		unmark(&report.Cluster.Plan)
	}
	return report
}
