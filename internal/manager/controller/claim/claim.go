// Package claim gives clusters their hosts and addresses. A cluster gets all that its spec asks for in one transaction,
// or nothing changes and a Refusal says why. It owns Refusals, and adds members to Allocations.
package claim

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/placement"
)

const (
	// site is the one key: clusters compete for hosts, so they are served in one queue.
	site = "site"
	// gather lets a burst of changes to hosts cost waiting clusters one new attempt, not one each.
	gather = 50 * time.Millisecond
)

// errStale means that a placement was worked out on records that have changed since.
var errStale = errors.New("the placement is stale")

// Reconciler serves waiting clusters in order of age.
type Reconciler struct {
	Store *store.Store

	free freeHosts
	line line
}

// Notice implements controller.Reconciler.
func (r *Reconciler) Notice(_ *store.Snapshot, change store.Change, queue controller.Queue) {
	switch change.Kind {
	case record.Clusters.Kind:
		if before, after, _ := record.Clusters.Changed(change); before == nil || after == nil || before.UID != after.UID || before.Generation != after.Generation {
			queue.Add(site)
		}
	case record.Hosts.Kind:
		if before, after, _ := record.Hosts.Changed(change); before == nil || after == nil || !fitsAlike(before, after) {
			queue.AddAfter(site, gather)
		}
	case record.Releases.Kind, record.Pools.Kind, record.Tenants.Kind, record.Allocations.Kind, record.Observations.Kind,
		record.Restores.Kind, record.Doubts.Kind:
		queue.AddAfter(site, gather)
	}
}

func fitsAlike(a, b *api.Host) bool {
	left, right := a.Status, b.Status
	left.Progress, left.CachedRelease = right.Progress, right.CachedRelease
	return a.Generation == b.Generation && maps.Equal(a.Labels, b.Labels) && equality.Semantic.DeepEqual(left, right)
}

// Reconcile implements controller.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, _ string, _ controller.Queue) error {
	var failures error
	for _, cluster := range r.line.waiting(r.Store.Snapshot()) {
		err := errStale
		// Trying again at once keeps the cluster's place in the queue.
		for attempt := 0; errors.Is(err, errStale) && attempt < 20; attempt++ {
			err = r.serve(ctx, store.KeyOf(cluster))
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		failures = cmp.Or(failures, err)
	}
	return failures
}

// serve places one cluster outside the transaction, which is the slow part, and commits on condition of what it read.
func (r *Reconciler) serve(ctx context.Context, key string) error {
	view := r.Store.Snapshot()
	cluster := record.Clusters.Get(view, key)
	if !isWaiting(view, cluster) {
		return nil
	}
	var p *proposal
	for p = range proposals(view, cluster, func() ([]*api.Host, []placement.Likeness) { return r.free.at(view) }) {
		if p.refusal == nil {
			if err := r.Store.Update(ctx, p.commit); !p.refusedBy(err) {
				return err
			}
		}
	}
	if old := record.Refusals.Get(view, string(cluster.UID)); old != nil && old.SpecGeneration == cluster.Generation &&
		old.Reason == p.refusal.Reason && old.Message == p.refusal.Message {
		return nil
	}
	return r.Store.Update(ctx, p.refuse)
}
