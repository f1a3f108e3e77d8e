package claim

import (
	"context"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// These keep the claims that share a transaction within what every store takes. A claim writes about six records.
const (
	mostTogether      = 8
	mostHostsTogether = 200
)

// serveTogether gives hosts to the cluster with this key, and to those next in line, in one transaction. The claims are made in
// the line's order, so each comes out as it would alone. It returns the clusters that it took out of line and did not serve:
// the first that is no plain case, or all of them if the transaction failed. Those must be served singly, which finds the cause.
func (r *Reconciler) serveTogether(ctx context.Context, key string) (left []string) {
	view := r.Store.Snapshot()
	var batch []*proposal
	for free, hosts := r.free.in(view), 0; key != ""; key, _ = r.line.next(time.Now()) {
		left = append(left, key)
		cluster := record.Clusters.Get(view, key)
		if !isPlainCase(view, cluster) {
			break
		}
		p := newProposal(view, cluster, free)
		if controller.Contain(ctx, func() error { p.forSpec(view); return nil }) != nil || p.refusal != nil {
			break
		}
		r.free.leaveOut(p.taken...)
		if batch, hosts = append(batch, p), hosts+len(p.taken); len(batch) == mostTogether || hosts >= mostHostsTogether {
			break
		}
	}
	if len(batch) == 0 {
		return left
	}
	ctx, err := controller.Regarding(ctx, left[:len(batch)]...)
	if err != nil || r.Store.Decide(ctx, func(tx *store.Tx) error {
		for _, p := range batch {
			if err := p.commit(tx); err != nil {
				return err
			}
		}
		return nil
	}) != nil {
		return left
	}
	return left[len(batch):]
}

// isPlainCase reports whether a cluster is new, has never been refused, and is placed from the list of free hosts alone.
func isPlainCase(view store.View, cluster *api.Cluster) bool {
	return isWaiting(view, cluster) && record.AllocationFor(view, cluster) == nil && record.Refusals.Get(view, string(cluster.UID)) == nil &&
		record.Revivals.Get(view, string(cluster.UID)) == nil && cluster.InEffect().Network.Endpoint.WantedMode() != api.EndpointFloating
}
