package membership

import (
	"slices"

	"github.com/muster/muster/api"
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

// ShareOut gives each cluster to one of the Members.
func ShareOut(tx *store.Tx) error { return readRoster(tx).store(tx, "") }
