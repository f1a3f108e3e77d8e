package claim

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/placement"
)

// freeIn returns the Available hosts that nobody holds. It looks at every host.
func freeIn(view store.View) *placement.Free {
	free := &placement.Free{}
	for host := range record.Hosts.All(view) {
		if isFree(view, host) {
			free.Put(host)
		}
	}
	return free
}

func isFree(view store.View, host *api.Host) bool {
	if !isAvailable(host) {
		return false
	}
	_, taken := holding(view, host.Name)
	return !taken
}

func isAvailable(host *api.Host) bool { return host != nil && host.Status.Phase == api.HostAvailable }

// freeHosts follows the store's changes, which spares each cluster a walk over the whole site.
type freeHosts struct {
	revision uint64
	index    *placement.Free
	leftOut  []string
}

// in brings the index up to a view, which must be no older than the last, and returns it. Hosts that were left out are judged again.
func (f *freeHosts) in(view *store.Snapshot) *placement.Free {
	changes, err := view.Since(f.revision)
	if err != nil || f.index == nil {
		f.index, changes = freeIn(view), nil
	}
	touched := f.leftOut
	for _, change := range changes {
		switch change.Kind {
		case record.Allocations.Kind:
			before, after, _ := record.Allocations.Changed(change)
			touched = append(touched, record.ChangedClaims(before, after)...)
		case record.Hosts.Kind:
			if before, after, _ := record.Hosts.Changed(change); isAvailable(before) || isAvailable(after) {
				touched = append(touched, change.Key)
			}
		case record.Identities.Kind, record.UnverifiedHosts.Kind:
			touched = append(touched, change.Key)
		}
	}
	for _, name := range touched {
		if host := record.Hosts.Get(view, name); isFree(view, host) {
			f.index.Put(host)
		} else {
			f.index.Remove(name)
		}
	}
	f.revision, f.leftOut = view.Revision(), nil
	return f.index
}

// leaveOut hides the hosts that a proposal has taken from the next proposals on the same view.
func (f *freeHosts) leaveOut(hosts ...*api.Host) {
	for _, host := range hosts {
		f.leftOut = append(f.leftOut, host.Name)
		f.index.Remove(host.Name)
	}
}
