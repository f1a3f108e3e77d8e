package actions

import (
	"cmp"
	"context"
	"io"
	"net/http"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/filestore"
	"github.com/muster/muster/internal/manager/filestore/atrest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

// keyInPath returns the key of the object that a route's path names, if the caller has its namespace.
func keyInPath(r *http.Request) (string, error) {
	namespace := r.PathValue("namespace")
	if caller := auth.CallerOf(r.Context()); caller.Role != api.RoleAdmin && !caller.Owns(namespace) {
		return "", route.Errorf(http.StatusForbidden, "namespace %.63q is not this tenant's", namespace)
	}
	return store.Key(namespace, r.PathValue("name")), nil
}

// changeCluster gives change the running cluster that a route's path names, and its allocation.
func (a *Actions) changeCluster(r *http.Request, change func(*store.Tx, *api.Cluster, *record.Allocation) error) error {
	key, err := keyInPath(r)
	if err != nil {
		return err
	}
	return a.Store.Update(r.Context(), func(tx *store.Tx) error {
		cluster := record.Clusters.Get(tx, key)
		if cluster == nil {
			return route.Errorf(http.StatusNotFound, "there is no cluster %.130q; `muster get clusters -n %.63s` lists them", key, r.PathValue("namespace"))
		}
		allocation := record.AllocationFor(tx, cluster)
		switch {
		case allocation == nil || cluster.DeletionTimestamp != nil:
			return route.Errorf(http.StatusConflict, "cluster %q is not running; see `muster describe cluster %[1]s -n %s`", cluster.Name, cluster.Namespace)
		case record.Held(tx, cluster):
			return route.Errorf(http.StatusConflict, "cluster %q stands still since the site was restored; have an administrator run `muster restore review`", cluster.Name)
		}
		return change(tx, cluster, allocation)
	})
}

// OrderSnapshot never answers with an order that is open, whose snapshot may lack what the caller has just written.
func (a *Actions) OrderSnapshot(r *http.Request, _ route.None) (order api.SnapshotOrder, err error) {
	err = a.changeCluster(r, func(tx *store.Tx, cluster *api.Cluster, allocation *record.Allocation) (err error) {
		if err := cmp.Or(record.SnapshotRoom(tx, cluster.Namespace), record.StoreRoom(tx), record.ShareRoom(tx, cluster.Namespace, 1, 0)); err != nil {
			return route.Errorf(http.StatusForbidden, "no snapshot of cluster %q is taken: %v", cluster.Name, err)
		}
		if record.OrdersOf(tx, allocation).Restore != nil {
			return route.Errorf(http.StatusConflict, "cluster %q is being restored; wait until that has finished", cluster.Name)
		}
		order.Name, err = record.RequestSnapshot(tx, allocation)
		return err
	})
	return order, err
}

func (a *Actions) SnapshotFile(w http.ResponseWriter, r *http.Request) {
	file, err := a.openSnapshot(r)
	if err != nil {
		route.Fail(w, err)
		return
	}
	defer file.Close()
	w.Header().Set("Content-Type", "application/gzip")
	filestore.ServeFile(w, r, file)
}

func (a *Actions) openSnapshot(r *http.Request) (io.ReadSeekCloser, error) {
	key, err := keyInPath(r)
	if err != nil {
		return nil, err
	}
	view, err := a.Store.Sync(r.Context())
	if err != nil {
		return nil, err
	}
	snapshot := record.Snapshots.Get(view, key)
	if snapshot == nil {
		return nil, noSnapshotIn(r.PathValue("namespace"), r.PathValue("name"))
	}
	return a.verifiedFile(r.Context(), view, snapshot)
}

func (a *Actions) verifiedFile(ctx context.Context, view store.View, snapshot *api.Snapshot) (io.ReadSeekCloser, error) {
	digest := snapshot.Status.Digest
	if a.Fleet.Files.Obtain(ctx, digest) != nil || atrest.Verify(a.Files, digest, atrest.KeysOf(view, digest)) != nil {
		return nil, route.Errorf(http.StatusConflict, "the file of snapshot %q is missing or damaged on this manager; choose another from `muster get snapshots -n %s`", snapshot.Name, snapshot.Namespace)
	}
	return a.Fleet.Files.Open(view, digest)
}
