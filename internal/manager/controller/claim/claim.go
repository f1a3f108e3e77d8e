// Package claim gives clusters their hosts and addresses. A cluster gets all that its spec asks for in one transaction,
// or nothing changes and a Refusal says why. It owns Refusals, adds hosts to Allocations, and notes in both who their Tenant is.
package claim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

const (
	// site is the key of the whole line: clusters compete for hosts, so they are served in order.
	site = "site"
	// gather lets a burst of changes to hosts cost waiting clusters one new attempt, not one each.
	gather = 50 * time.Millisecond
)

// errStale means that a placement was worked out on records that have changed since.
var errStale = errors.New("the placement is stale")

// Reconciler serves waiting clusters.
type Reconciler struct {
	Store *store.Store

	mu   sync.Mutex
	news *news

	free freeHosts
	line line
	// unnoted are the clusters and namespaces that noteTenants has yet to look at.
	unnoted []string
}

// Declare implements controller.Reconciler.
func (r *Reconciler) Declare() controller.Declaration {
	return controller.Declaration{
		Name: "claims", Held: controller.WithItsCluster,
		Reads: []controller.Input{
			{Notice: r.notice, Kinds: []*store.Kind{
				record.Clusters.Kind, record.Allocations.Kind, record.Observations.Kind, record.Hosts.Kind, record.Snapshots.Kind, record.Tenants.Kind,
				record.SiteConfigs.Kind, record.Pools.Kind, record.Members.Kind, record.Releases.Kind, record.Restores.Kind, record.UnverifiedHosts.Kind, record.Sites.Kind,
			}},
			controller.Consults(record.Identities.Kind, record.Installs.Kind, record.Images.Kind, record.HostHistories.Kind, record.SnapshotKeys.Kind, record.SiteSettings.Kind),
		},
		Owns: []*store.Kind{record.Allocations.Kind, record.ClusterOrders.Kind, record.Refusals.Kind, record.Authorities.Kind, record.Clusters.Kind, record.Cursors.Kind, record.Revivals.Kind, record.Publications.Kind, record.Powers.Kind},
	}
}

func (r *Reconciler) notice(view *store.Snapshot, change store.Change, queue controller.Queue) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.news == nil {
		r.news = newNews()
	}
	if change.Kind == record.Clusters.Kind {
		r.line.noteBirth(change)
	}
	switch {
	case !r.news.add(view, change):
	case change.Kind == record.Clusters.Kind:
		queue.Add(site)
	default:
		queue.AddAfter(site, gather)
	}
}

func (r *Reconciler) catchUp() {
	r.mu.Lock()
	heard := r.news
	r.news = nil
	r.mu.Unlock()
	if heard == nil {
		return
	}
	r.line.hear(r.Store.Snapshot(), heard)
	r.unnoted = slices.AppendSeq(slices.AppendSeq(r.unnoted, maps.Keys(heard.tenants)), maps.Keys(heard.clusters))
}

// Reconcile implements controller.Reconciler. A key other than site names a cluster that a restore has just released.
func (r *Reconciler) Reconcile(ctx context.Context, released string, queue controller.Queue) (failures error) {
	if released != site {
		r.line.wake(r.Store.Snapshot(), released)
	}
	var failed []string
	defer func() {
		for _, key := range failed {
			r.line.wake(r.Store.Snapshot(), key)
		}
	}()
	for ctx.Err() == nil {
		r.catchUp()
		if err := r.noteTenants(ctx); err != nil {
			return err
		}
		key, wait := r.line.next(time.Now())
		if key == "" {
			if wait > 0 {
				queue.AddAfter(site, wait)
			}
			return failures
		}
		left := r.serveTogether(ctx, key)
		for i, key := range left {
			err := errStale
			// Trying again at once keeps the cluster's place in line.
			for attempt := 0; errors.Is(err, errStale) && attempt < 20; attempt++ {
				err = controller.Contain(ctx, func() error { return r.serve(ctx, key) })
			}
			switch {
			case err == nil:
			case !errors.Is(err, store.ErrFenced):
				failed, failures = append(failed, key), err
			case !isHeldAlone(r.Store.Snapshot(), key):
				// The whole line stands still, and each cluster keeps its place in it.
				failed = append(failed, left[i:]...)
				queue.Add(site)
				return failures
			}
		}
	}
	return ctx.Err()
}

// isHeldAlone reports whether a restore holds a cluster while others may go ahead.
func isHeldAlone(view store.View, key string) bool {
	return !record.Frozen(view) && controller.WithItsCluster(view, key)
}

// serve places one cluster outside the transaction, which is the slow part, and commits on condition of what it read.
func (r *Reconciler) serve(ctx context.Context, key string) error {
	watch, view := stopwatch{time.Now()}, r.Store.Snapshot()
	cluster := record.Clusters.Get(view, key)
	if !isWaiting(view, cluster) {
		return nil
	}
	ctx, err := controller.Regarding(ctx, key)
	if err != nil {
		return err
	}
	var p *proposal
	var needed need
	for p = range proposals(view, cluster, r.free.in(view)) {
		if p.refusal == nil {
			if err := watch.update(ctx, r.Store, p.commit); !p.refusedBy(err) {
				return err
			}
		}
		needed.add(p.lack)
	}
	took, old := watch.took(), record.Refusals.Get(view, string(cluster.UID))
	repeated := old != nil && old.SpecGeneration == cluster.Generation
	if !repeated || old.Reason != p.refusal.Reason || old.Message != p.refusal.Message {
		if err := watch.update(ctx, r.Store, p.refuse); err != nil {
			return err
		}
	}
	// The first refusal of a spec was paid for by the request that wrote it.
	if repeated {
		took = watch.took()
	}
	r.line.sleep(key, &needed, took)
	return nil
}
