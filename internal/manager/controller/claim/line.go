package claim

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// line holds the clusters that wait. Tenants are served in rotation, and each one's clusters go in order of age.
// A cluster that was refused sleeps, at no cost, until something that it lacks changes.
type line struct {
	tenants map[string]*tenantLine
	served  uint64
	// born has, by key, the revision at which each cluster was first noticed. Its own moves with every write of its status.
	born sync.Map
}

type tenantLine struct {
	// due is in the order of serving, unless unsorted is set.
	due      []waiter
	unsorted bool
	// waiting has every cluster of due, without a need, and those that sleep, with one.
	waiting map[string]*need
	// lastServed is when the tenant was last served.
	lastServed uint64
	budget     budget
	notBefore  time.Time
}

// waiter is a cluster's place in line.
type waiter struct {
	key     string
	repair  bool
	created time.Time
	// since and revision order clusters that were made in the same second.
	since, revision uint64
}

func newWaiter(view store.View, cluster *api.Cluster) waiter {
	w := waiter{key: store.KeyOf(cluster), created: cluster.CreationTimestamp.Time, since: math.MaxUint64}
	w.revision, _ = strconv.ParseUint(cluster.ResourceVersion, 10, 64)
	if refusal := record.Refusals.Get(view, string(cluster.UID)); refusal != nil {
		w.since = refusal.Since
	}
	if allocation := record.AllocationFor(view, cluster); allocation != nil {
		w.repair = slices.ContainsFunc(allocation.Claims, record.Claim.AwaitsReplacement)
	}
	return w
}

func (w waiter) compare(other waiter) int {
	rank := func(w waiter) int {
		if w.repair {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(rank(w), rank(other)), w.created.Compare(other.created), cmp.Compare(w.since, other.since),
		cmp.Compare(w.revision, other.revision), cmp.Compare(w.key, other.key))
}

func isWaiting(view store.View, cluster *api.Cluster) bool {
	if cluster == nil || cluster.DeletionTimestamp != nil || cluster.AwaitsTemplate() {
		return false
	}
	allocation := record.AllocationFor(view, cluster)
	if allocation == nil {
		return true
	}
	return !cluster.Spec.Paused && (!record.IsPlaced(view, allocation, cluster) || slices.ContainsFunc(allocation.Claims, record.Claim.AwaitsReplacement))
}

// noteBirth may be called beside the other methods.
func (l *line) noteBirth(change store.Change) {
	if change.After == nil {
		l.born.Delete(change.Key)
		return
	}
	revision, _ := strconv.ParseUint(change.After.GetResourceVersion(), 10, 64)
	l.born.LoadOrStore(change.Key, revision)
}

// hear wakes the clusters that the news concern. The view must be no older than the news.
func (l *line) hear(view store.View, n *news) {
	for key := range n.clusters {
		l.wake(view, key)
	}
	for namespace, t := range l.tenants {
		if !n.site && !n.addresses && len(n.hosts)+len(n.claimed) == 0 && !n.tenants[namespace] && !n.freed[namespace] {
			continue
		}
		for key, need := range t.waiting {
			if need != nil && (n.tenants[namespace] || n.meets(namespace, need)) {
				l.wake(view, key)
			}
		}
	}
}

func (l *line) wake(view store.View, key string) {
	cluster, t := record.Clusters.Get(view, key), l.tenants[namespaceOf(key)]
	if !isWaiting(view, cluster) {
		if t != nil && t.waiting[key] != nil {
			delete(t.waiting, key)
		}
		return
	}
	t = l.of(cluster.Namespace)
	if need, known := t.waiting[key]; !known || need != nil {
		w := newWaiter(view, cluster)
		if born, known := l.born.Load(key); known {
			w.revision, _ = born.(uint64)
		}
		t.waiting[key], t.due, t.unsorted = nil, append(t.due, w), true
	}
}

func (l *line) of(namespace string) *tenantLine {
	if l.tenants == nil {
		l.tenants = map[string]*tenantLine{}
	}
	if l.tenants[namespace] == nil {
		l.tenants[namespace] = &tenantLine{waiting: map[string]*need{}, budget: newBudget()}
	}
	return l.tenants[namespace]
}

// next takes the cluster that is due first out of line. Without one it returns how long until there is, or 0 for not until there is news.
func (l *line) next(now time.Time) (key string, wait time.Duration) {
	maps.DeleteFunc(l.tenants, func(_ string, t *tenantLine) bool {
		return len(t.waiting) == 0 && t.budget.TokensAt(now) >= float64(t.budget.Burst())
	})
	var best *tenantLine
	for _, t := range l.tenants {
		if len(t.due) == 0 {
			continue
		}
		if t.unsorted {
			slices.SortFunc(t.due, waiter.compare)
			t.unsorted = false
		}
		if left := t.notBefore.Sub(now); left > 0 {
			wait = min(left, cmp.Or(wait, left))
		} else if best == nil || cmp.Or(cmp.Compare(t.lastServed, best.lastServed), t.due[0].compare(best.due[0])) < 0 {
			best = t
		}
	}
	if best == nil {
		return "", wait
	}
	key, best.due = best.due[0].key, best.due[1:]
	delete(best.waiting, key)
	l.served++
	best.lastServed = l.served
	return key, 0
}

// sleep is for the cluster that next has returned, after an attempt that was refused and took so long.
func (l *line) sleep(key string, need *need, took time.Duration) {
	t := l.of(namespaceOf(key))
	t.waiting[key], t.notBefore = need, t.budget.spend(time.Now(), took)
}
