package claim

import (
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/placement"
)

// listFree returns the Available hosts that nobody holds, and the likeness of each.
type listFree func() ([]*api.Host, []placement.Likeness)

// freeHosts follows the store's changes, which spares each new cluster a walk over the whole site.
type freeHosts struct {
	revision uint64
	// hosts are in the order of their names.
	hosts      []*api.Host
	likenesses []placement.Likeness
}

// at is a listFree for a view. The result lasts until the next call, whose view must be no older.
func (f *freeHosts) at(view *store.Snapshot) ([]*api.Host, []placement.Likeness) {
	changes, err := view.Since(f.revision)
	if err != nil || f.revision == 0 {
		f.hosts, f.likenesses = listFreeHosts(view)
		changes = nil
	}
	f.revision = view.Revision()
	for _, change := range changes {
		if before, after, ok := record.Allocations.Changed(change); ok {
			for _, name := range record.ChangedClaims(before, after) {
				f.update(view, name)
			}
		} else if kind := change.Kind; kind == record.Hosts.Kind || kind == record.Identities.Kind || kind == record.UnverifiedHosts.Kind {
			f.update(view, change.Key)
		}
	}
	return f.hosts, f.likenesses
}

func listFreeHosts(view store.View) ([]*api.Host, []placement.Likeness) {
	hosts := slices.DeleteFunc(slices.Collect(record.Hosts.All(view)), func(host *api.Host) bool { return !isFree(view, host) })
	likenesses := make([]placement.Likeness, len(hosts))
	for i, host := range hosts {
		likenesses[i] = placement.LikenessOf(host)
	}
	return hosts, likenesses
}

func isFree(view store.View, host *api.Host) bool {
	if host == nil || host.Status.Phase != api.HostAvailable {
		return false
	}
	_, taken := holding(view, host.Name)
	return !taken
}

func (f *freeHosts) update(view store.View, name string) {
	i, listed := slices.BinarySearchFunc(f.hosts, name, func(h *api.Host, name string) int { return strings.Compare(h.Name, name) })
	switch host := record.Hosts.Get(view, name); {
	case !isFree(view, host):
		if listed {
			f.hosts, f.likenesses = slices.Delete(f.hosts, i, i+1), slices.Delete(f.likenesses, i, i+1)
		}
	case listed:
		f.hosts[i], f.likenesses[i] = host, placement.LikenessOf(host)
	default:
		f.hosts, f.likenesses = slices.Insert(f.hosts, i, host), slices.Insert(f.likenesses, i, placement.LikenessOf(host))
	}
}
