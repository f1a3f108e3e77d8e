package claim

import (
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// freeHosts follows the store's changes, which spares each new cluster a walk over the whole site.
type freeHosts struct {
	revision uint64
	// hosts are in the order of their names.
	hosts []*api.Host
}

// at returns the Available hosts that nobody holds. The result lasts until the next call, whose view must be no older.
func (f *freeHosts) at(view *store.Snapshot) []*api.Host {
	changes, err := view.Since(f.revision)
	if err != nil || f.revision == 0 {
		f.hosts = slices.DeleteFunc(slices.Collect(record.Hosts.All(view)), func(host *api.Host) bool { return !isFree(view, host) })
		changes = nil
	}
	f.revision = view.Revision()
	for _, change := range changes {
		if before, after, ok := record.Allocations.Changed(change); ok {
			for _, name := range record.ChangedMembers(before, after) {
				f.update(view, name)
			}
		} else if kind := change.Kind; kind == record.Hosts.Kind || kind == record.Identities.Kind || kind == record.Doubts.Kind {
			f.update(view, change.Key)
		}
	}
	return f.hosts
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
			f.hosts = slices.Delete(f.hosts, i, i+1)
		}
	case listed:
		f.hosts[i] = host
	default:
		f.hosts = slices.Insert(f.hosts, i, host)
	}
}
