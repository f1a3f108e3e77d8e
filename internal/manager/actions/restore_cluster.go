package actions

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/auth"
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
	var moves []*move
	if cluster != nil && record.AllocationFor(view, cluster) != nil {
		moves = a.findMembersMoves(r.Context(), view, record.AllocationFor(view, cluster))
	}
	return none, a.rebuildEtcd(r, request, moves)
}

// rebuildEtcd gives up a cluster's etcd, and rebuilds it on one host. The rollout then has the others join.
// Hosts that have other addresses by now take part at those.
func (a *Actions) rebuildEtcd(r *http.Request, request api.RestoreRequest, moves []*move) error {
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
		for _, m := range moves {
			// Any other host that cannot move is only missed, and its own status says why.
			if err = m.check(tx, auth.CallerOf(r.Context()), true); err != nil && m.claim.Host != seed.Name {
				continue
			} else if err == nil {
				err = m.store(tx)
			}
			if err != nil {
				return err
			}
		}
		allocation = record.AllocationFor(tx, cluster)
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
			return nil, route.Errorf(http.StatusConflict, "cluster %s has its quorum, so nothing needs rebuilding from a member. "+
				"Replace a host that is dead, or give a member fresh data; see `muster host replace --help` and `muster host rejoin --help`", allocation.Cluster)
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
		// Without its log a member may still have its file, so an operator may name it.
		if member == api.RestoreBestMember && record.HasLostEtcdData(record.Hosts.Get(view, h.Name)) {
			continue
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
		if from, to := record.Releases.Get(tx, taken.Version), record.Releases.Get(tx, runs); from != nil && to != nil {
			if why := api.EtcdObjection(from.Spec.Versions.Etcd, to.Spec.Versions.Etcd); why != "" {
				return "", route.Errorf(http.StatusConflict, "snapshot %q is of %s, and cluster %q runs %s: %s", name, taken.Version, cluster.Name, runs, why)
			}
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
