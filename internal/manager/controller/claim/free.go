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
	leftOut  []string
	// hosts are in the order of their names.
	hosts      []*api.Host
	likenesses []placement.Likeness
}

// in brings the index up to a view, which must be no older than the last, and takes back what was left out.
// The result follows leaveOut, and lasts until the next call.
func (f *freeHosts) in(view *store.Snapshot) listFree {
	f.at(view)
	for _, name := range f.leftOut {
		f.update(view, name)
	}
	f.leftOut = nil
	return func() ([]*api.Host, []placement.Likeness) { return f.hosts, f.likenesses }
}

// leaveOut is for hosts that a draft has claimed since the view.
func (f *freeHosts) leaveOut(hosts ...*api.Host) {
	for _, host := range hosts {
		f.leftOut = append(f.leftOut, host.Name)
		if i, listed := slices.BinarySearchFunc(f.hosts, host.Name, func(h *api.Host, name string) int { return strings.Compare(h.Name, name) }); listed {
			f.hosts, f.likenesses = slices.Delete(f.hosts, i, i+1), slices.Delete(f.likenesses, i, i+1)
		}
	}
}

// freeIn looks through a view that has no history, such as a draft.
func freeIn(view store.View) listFree {
	return func() ([]*api.Host, []placement.Likeness) { return listFreeHosts(view) }
}

// hosts returns the free hosts in the order of their names.
func (list listFree) hosts() []*api.Host {
	hosts, _ := list()
	return hosts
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
