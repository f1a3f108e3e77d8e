package claim

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// line holds the keys of the clusters that may be waiting, so that serving one does not mean reading them all.
type line struct {
	revision uint64
	keys     map[string]bool
}

// catchUp covers the records that can make a cluster wait. One that is held stays in line until it no longer is.
func (l *line) catchUp(view *store.Snapshot) {
	changes, err := view.Since(l.revision)
	if err != nil || l.keys == nil {
		l.keys, changes = map[string]bool{}, nil
		for cluster := range record.Clusters.All(view) {
			l.keys[store.KeyOf(cluster)] = true
		}
	}
	l.revision = view.Revision()
	for _, change := range changes {
		if before, after, ok := record.Allocations.Changed(change); ok {
			l.keys[cmp.Or(after, before).Cluster] = true
		} else if change.Kind == record.Clusters.Kind {
			l.keys[change.Key] = true
		}
	}
}

func isWaiting(view store.View, cluster *api.Cluster) bool {
	if cluster == nil || cluster.DeletionTimestamp != nil || record.Held(view, cluster) {
		return false
	}
	allocation := record.AllocationFor(view, cluster)
	if allocation == nil {
		return true
	}
	return !cluster.Spec.Paused && (!record.IsPlaced(view, allocation, cluster) || slices.ContainsFunc(allocation.Members, record.Member.AwaitsReplacement))
}

// keepsHosts is true for a cluster that a change to one of its Hosts can make wait.
func keepsHosts(view store.View, cluster *api.Cluster) bool {
	return cluster != nil && cmp.Or(record.AllocationFor(view, cluster), &record.Allocation{}).Weighed != ""
}

// waiting returns the clusters that wait, oldest first. The next call's view must be no older.
func (l *line) waiting(view *store.Snapshot) []*api.Cluster {
	l.catchUp(view)
	var clusters []*api.Cluster
	since := map[*api.Cluster]uint64{}
	for key := range l.keys {
		cluster := record.Clusters.Get(view, key)
		if cluster != nil && record.Held(view, cluster) {
			continue
		}
		if !isWaiting(view, cluster) {
			if !keepsHosts(view, cluster) {
				delete(l.keys, key)
			}
			continue
		}
		clusters = append(clusters, cluster)
		since[cluster] = math.MaxUint64
		if refusal := record.Refusals.Get(view, string(cluster.UID)); refusal != nil {
			since[cluster] = refusal.Since
		}
	}
	slices.SortFunc(clusters, func(a, b *api.Cluster) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(since[a], since[b]),
			cmp.Compare(revision(a), revision(b)), cmp.Compare(store.KeyOf(a), store.KeyOf(b)))
	})
	return clusters
}

func revision(object store.Object) uint64 {
	n, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64)
	return n
}
