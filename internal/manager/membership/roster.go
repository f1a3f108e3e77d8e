package membership

import (
	"context"
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// roster is a copy of the Members, to be edited and stored in one transaction.
type roster []*api.Member

func readRoster(view store.View) roster {
	var members roster
	for member := range record.Members.All(view) {
		members = append(members, member.DeepCopy())
	}
	return members
}

// store makes these the Members, with one leader and the clusters shared out. A leader stays one for as long as it is a Member;
// without one, candidate is elected, or else the first.
func (r roster) store(tx *store.Tx, candidate string) error {
	for _, old := range slices.Collect(record.Members.All(tx)) {
		if r.index(old.Name) < 0 {
			record.Members.Delete(tx, old.Name)
		}
	}
	if len(r) > 0 && !slices.ContainsFunc(r, func(m *api.Member) bool { return m.Status.Leader }) {
		r[max(0, r.index(candidate))].Status.Leader = true
	}
	var clusters []string
	for cluster := range record.Clusters.All(tx) {
		clusters = append(clusters, store.KeyOf(cluster))
	}
	held := make([][]string, len(r))
	for i, member := range r {
		held[i] = member.Status.Clusters
	}
	for i, share := range shareOut(held, clusters) {
		r[i].Status.Clusters = share
		if err := record.Members.Put(tx, r[i]); err != nil {
			return err
		}
	}
	return nil
}

func (r roster) index(name string) int {
	return slices.IndexFunc(r, func(m *api.Member) bool { return m.Name == name })
}

// Assigner shares out clusters as they come and go. It runs on the leader, which looks after every cluster
// that is not assigned yet, so it can let a burst of them cost one write.
type Assigner struct {
	Store *store.Store
}

// Notice implements controller.Reconciler.
func (a *Assigner) Notice(_ *store.Snapshot, change store.Change, queue controller.Queue) {
	const gather = 250 * time.Millisecond
	if before, after, ok := record.Clusters.Changed(change); (ok && (before == nil || after == nil)) || record.MovesManagers(change) {
		queue.AddAfter(record.SiteName, gather)
	}
}

// Reconcile implements controller.Reconciler.
func (a *Assigner) Reconcile(ctx context.Context, _ string, _ controller.Queue) error {
	return a.Store.Update(ctx, func(tx *store.Tx) error { return readRoster(tx).store(tx, "") })
}
