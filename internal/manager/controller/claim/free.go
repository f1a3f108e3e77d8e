package claim

import (
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/placement"
)

// freeHosts spares a queue of new clusters one walk over the whole site for each. It is only a head start:
// the hosts that are picked from it are compared with the store, and a refusal is never based on it.
type freeHosts struct {
	listed bool
	// hosts are in the order of their names.
	hosts []*api.Host
}

func (f *freeHosts) list(view store.View) []*api.Host {
	if !f.listed {
		f.listed = true
		for host := range record.Hosts.All(view) {
			if host.Status.Phase != api.HostAvailable {
				continue
			}
			if _, taken := holding(view, host.Name); !taken {
				f.hosts = append(f.hosts, host)
			}
		}
	}
	return f.hosts
}

func (f *freeHosts) find(name string) (int, bool) {
	return slices.BinarySearchFunc(f.hosts, name, func(h *api.Host, name string) int { return strings.Compare(h.Name, name) })
}

func (f *freeHosts) drop(taken []*api.Host) {
	for _, host := range taken {
		if i, found := f.find(host.Name); found {
			f.hosts = slices.Delete(f.hosts, i, i+1)
		}
	}
}

// hasChanged returns a test for whether a host that was picked is no longer as it was listed.
func (f *freeHosts) hasChanged(view store.View) func(placement.Assignment) bool {
	return func(picked placement.Assignment) bool {
		i, _ := f.find(picked.Host)
		now := record.Hosts.Get(view, picked.Host)
		if now == nil || now.UID != f.hosts[i].UID || !fitsAlike(f.hosts[i], now) {
			return true
		}
		_, taken := holding(view, picked.Host)
		return taken
	}
}
