package claim

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"sync"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// line holds the keys of the clusters that may be waiting, so that serving one does not mean reading them all.
type line struct {
	mu   sync.Mutex
	keys map[string]bool
}

// notice covers the records that can make a cluster wait. One that is held stays in line until it no longer is.
func (l *line) notice(view store.View, change store.Change) {
	switch change.Kind {
	case record.Clusters.Kind:
		l.consider(view, change.Key)
	case record.Allocations.Kind:
		before, after, _ := record.Allocations.Changed(change)
		l.consider(view, cmp.Or(after, before).Cluster)
	}
}

func (l *line) consider(view store.View, key string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.keys == nil {
		l.keys = map[string]bool{}
	}
	if record.Clusters.Get(view, key) == nil {
		delete(l.keys, key)
	} else {
		l.keys[key] = true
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
	return !cluster.Spec.Paused && (allocation.Generation != cluster.Generation || slices.ContainsFunc(allocation.Members, record.Member.AwaitsReplacement))
}

// waiting returns the clusters that wait, oldest first.
func (l *line) waiting(records *store.Store) []*api.Cluster {
	l.mu.Lock()
	defer l.mu.Unlock()
	// Taken under the lock, the snapshot has every change that was noticed.
	view := records.Snapshot()
	var clusters []*api.Cluster
	since := map[*api.Cluster]uint64{}
	for key := range l.keys {
		cluster := record.Clusters.Get(view, key)
		if cluster != nil && record.Held(view, cluster) {
			continue
		}
		if !isWaiting(view, cluster) {
			delete(l.keys, key)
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
