package fleet

import (
	"net/http"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// isWithheld is the restore's freeze: an allocation's plans and seals may be older than those that its hosts have.
// They then get none, and carry on.
func isWithheld(view store.View, allocation *record.Allocation) bool {
	return allocation != nil && record.Held(view, record.ClusterOf(view, allocation))
}

// noteStranger records an agent that a frozen site turns away: it may have been enrolled after the backup, and run a cluster.
func (f *Fleet) noteStranger(r *http.Request) {
	caller := auth.CallerOf(r.Context())
	isNew := func(view store.View) bool {
		unverified := record.UnverifiedHosts.Get(view, caller.Name)
		return record.Frozen(view) && (unverified == nil || !unverified.Heard && !unverified.Stranger) && (unverified != nil || record.Identities.Get(view, caller.Name) == nil)
	}
	if caller.Role != api.RoleAgent || !isNew(f.Store.Snapshot()) {
		return
	}
	// The agent keeps trying, and so this does.
	_ = f.Store.Update(r.Context(), func(tx *store.Tx) error {
		if !isNew(tx) {
			return nil
		}
		unverified := record.UnverifiedHost{ObjectMeta: metav1.ObjectMeta{Name: caller.Name}, Stranger: true}
		if old := record.UnverifiedHosts.Get(tx, caller.Name); old != nil {
			unverified.Expected = old.Expected
		}
		return record.UnverifiedHosts.Put(tx, &unverified)
	})
}

func boundHolding(h *protocol.Holding) {
	if h == nil {
		return
	}
	h.Etcd.Restore = nil
	boundDenials(h.Unlisted)
	for _, name := range []*string{&h.Plan, &h.Claim, &h.Cluster, &h.ClusterUID, &h.Version, &h.Authority, &h.Programs, &h.Settings, &h.Self.Name, &h.Self.Group, &h.Escrow.Epoch, &h.Escrow.Key} {
		*name = boundName(*name)
	}
	for _, names := range []*[]string{&h.Etcd.Members, &h.Peers, &h.Apps, &h.Routers} {
		*names = first(*names, api.MaxClusterHosts)
		for i, name := range *names {
			(*names)[i] = clip(name, 63)
		}
	}
	for prefixes, most := range map[*[]netip.Prefix]int{&h.Ranges: 5 + api.MaxClusterAddresses, &h.Self.Addresses: 5, &h.Self.PodCIDRs: 5} {
		*prefixes = first(slices.DeleteFunc(*prefixes, func(p netip.Prefix) bool { return !p.IsValid() }), most)
	}
}
