package actions

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/rollout"
)

// RestoreCluster rebuilds the etcd of a cluster that exists, and brings back one that was deleted.
func (a *Actions) RestoreCluster(r *http.Request, request api.RestoreRequest) (none api.RestoreResult, err error) {
	key, err := keyInPath(r)
	if err != nil {
		return none, err
	}
	view, err := a.Store.Sync(r.Context())
	if err != nil {
		return none, err
	}
	cluster := record.Clusters.Get(view, key)
	if cluster == nil && request.Member == "" {
		return a.reviveCluster(r, view, request.Snapshot)
	}
	if cluster != nil && cluster.DeletionTimestamp != nil {
		return none, route.Errorf(http.StatusConflict, "cluster %q is being deleted; once it is gone, `muster restore --cluster %[1]s -n %s` brings it back", cluster.Name, cluster.Namespace)
	}
	if cluster != nil && request.Member == "" {
		// A request to bring the cluster back may be repeated, and must not then undo what has been written since.
		from, waiting := cluster.Annotations[api.AnnotationRestoredFrom], record.Revivals.Get(view, string(cluster.UID)) != nil
		if from != "" && (request.Snapshot == "" || request.Snapshot == from && waiting) {
			return api.RestoreResult{Snapshot: from, Notes: []string{
				"it has already been brought back, from snapshot " + from + ", so nothing changes. To take it back to a snapshot, name one with --snapshot",
			}}, nil
		}
	}
	return none, a.rebuildEtcd(r, request)
}

// rebuildEtcd gives up a cluster's etcd, and rebuilds it on one host. The rollout then has the others join.
func (a *Actions) rebuildEtcd(r *http.Request, request api.RestoreRequest) error {
	if (request.Snapshot == "") == (request.Member == "") {
		return route.Errorf(http.StatusBadRequest, "name either a snapshot or a member to restore from")
	}
	if request.Snapshot != "" {
		// A file that cannot be read must come to light while the cluster still has its data.
		probe := r.Clone(r.Context())
		probe.SetPathValue("name", request.Snapshot)
		file, err := a.openSnapshot(probe)
		if err != nil {
			return err
		}
		_ = file.Close()
	}
	return a.changeCluster(r, func(tx *store.Tx, cluster *api.Cluster, allocation *record.Allocation) error {
		if cluster.Spec.Paused {
			return route.Errorf(http.StatusConflict, "cluster %q is paused; run `muster resume %[1]s -n %s` first", cluster.Name, cluster.Namespace)
		}
		seed, err := seedFor(tx, allocation, request.Member)
		if err != nil {
			return err
		}
		from, source := protocol.Restore{Data: seed.EtcdData}, "the data of "+seed.Name
		if request.Snapshot != "" {
			if from.Digest, err = adoptSnapshot(tx, cluster, allocation, request.Snapshot); err != nil {
				return err
			}
			source = "snapshot " + request.Snapshot
		} else if under := record.OrdersOf(tx, allocation).Restore; under != nil && under.EtcdData == seed.EtcdData {
			from = under.From
		}
		if err := cmp.Or(record.RebuildEtcd(tx, allocation, seed.Name, from), record.OutdateConditions(tx, cluster)); err != nil {
			return err
		}
		return record.AddEvent(tx, "Cluster", cluster, record.Event{Warning: true, Reason: "Restoring", Message: "rebuilding etcd on " + seed.Name + " from " + source})
	})
}

// seedFor picks the host that etcd is rebuilt on. member is that of the request.
func seedFor(view store.View, allocation *record.Allocation, member string) (*rollout.Host, error) {
	index := map[string]uint64{}
	if seen := record.Observations.Get(view, allocation.Name); seen != nil && seen.Report.Etcd != nil {
		for _, found := range seen.Report.Etcd.Members {
			index[found.Host] = found.Index
		}
		if member != "" && seen.Report.Serving && record.IsConnected(record.Hosts.Get(view, seen.Steward)) {
			return nil, route.Errorf(http.StatusConflict, "cluster %s has its quorum, so nothing needs rebuilding from a member. Replace a host that is dead; see `muster host replace --help`", allocation.Cluster)
		}
	}
	var seed *rollout.Host
	for _, h := range allocation.Rollout().Hosts {
		fit := h.IsControlPlane() && h.IsSetUp() && record.IsConnected(record.Hosts.Get(view, h.Name))
		if member == "" {
			fit = fit && !h.IsLeaving()
		} else {
			fit = fit && (h.EtcdPhase() == lifecycle.EtcdVoting || h.EtcdPhase() == lifecycle.EtcdRetiring) && (member == h.Name || member == api.RestoreBestMember)
		}
		if fit && (seed == nil || index[h.Name] > index[seed.Name]) {
			seed = h
		}
	}
	switch {
	case seed != nil:
		return seed, nil
	case member == "":
		return nil, route.Errorf(http.StatusConflict, "no control-plane host of cluster %s answers. Replace a dead one (see `muster host replace --help`), and then restore", allocation.Cluster)
	case member == api.RestoreBestMember:
		return nil, route.Errorf(http.StatusConflict, "no member of the etcd of cluster %s answers. Restore from one of `muster get snapshots -n %s`", allocation.Cluster, allocation.Namespace())
	}
	return nil, route.Errorf(http.StatusConflict, "host %.63q is no member of the etcd of cluster %s, or its agent does not answer. Name another, or a snapshot", member, allocation.Cluster)
}

// adoptSnapshot gives the cluster the keys that a snapshot's data needs, and returns the digest of its file.
func adoptSnapshot(tx *store.Tx, cluster *api.Cluster, allocation *record.Allocation, name string) (string, error) {
	key := store.Key(cluster.Namespace, name)
	snapshot, keys := record.Snapshots.Get(tx, key), record.SnapshotKeys.Get(tx, key)
	if snapshot == nil || keys == nil {
		return "", noSnapshotIn(cluster.Namespace, name)
	}
	oldest, newest := allocation.Versions()
	taken := snapshot.Status
	for _, runs := range []string{oldest, newest} {
		if api.VersionObjection(taken.Version, taken.Version, runs) != "" {
			return "", route.Errorf(http.StatusConflict, "snapshot %q is of %s, and cluster %q runs %s. Restore it into a cluster of its own minor version or the next",
				name, taken.Version, cluster.Name, runs)
		}
	}
	if has := record.Strings(record.Prefixes(allocation.Services)); !slices.Equal(has, taken.ServiceCIDRs) {
		return "", route.Errorf(http.StatusConflict, "the Services of snapshot %q are in %v, and those of cluster %q in %v. Make a cluster with that spec.network.serviceCIDRs",
			name, taken.ServiceCIDRs, cluster.Name, has)
	}
	authorities := *record.Authorities.Get(tx, allocation.Name)
	if err := authorities.Adopt(tx, allocation, keys); err != nil {
		return "", route.Errorf(http.StatusConflict, "snapshot %q is not restored: %v", name, err)
	}
	return taken.Digest, record.Authorities.Put(tx, &authorities)
}
