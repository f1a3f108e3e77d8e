package actions

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// Rejoin gives a host's claim the address that the host has now. If it has that already, an etcd member gets fresh data.
func (a *Actions) Rejoin(r *http.Request, request api.RejoinRequest) (result api.RejoinResult, err error) {
	ctx, name, caller := r.Context(), r.PathValue("name"), auth.CallerOf(r.Context())
	want, err := netip.ParseAddr(request.Address)
	if request.Address != "" && (err != nil || want.Zone() != "") {
		return result, route.Errorf(http.StatusBadRequest, "%.64q is no IP address; give one such as 10.0.0.7, without a prefix length", request.Address)
	}
	view, err := a.Store.Sync(ctx)
	if err != nil {
		return result, err
	}
	_, allocation, claim, err := rejoining(view, caller, name)
	if err != nil {
		return result, err
	}
	found, err := a.findMove(ctx, view, *claim, want.Unmap())
	if err == nil && found != nil && claim.IsControlPlane() {
		err = a.checkStewards(ctx, view, allocation)
	}
	if err != nil {
		return result, err
	}
	err = a.Store.Update(ctx, func(tx *store.Tx) error {
		result = api.RejoinResult{}
		cluster, allocation, claim, err := rejoining(tx, caller, name)
		if err != nil {
			return err
		}
		event := record.Event{Reason: "Rejoining", Message: name + " leaves etcd, and joins anew with fresh data"}
		switch {
		case found != nil:
			result.Addresses, event.Message = record.Strings(found.to), name+" joins again at "+text.List(record.Strings(found.to))
			err = cmp.Or(mayMoveMember(tx, allocation, *claim), found.check(tx, caller, false))
			if err == nil {
				err = found.store(tx)
			}
		case !claim.IsControlPlane() || want.IsValid():
			return nil
		// This may be the same command again, which has just moved the member.
		case claim.Update() == lifecycle.Changing && !record.HasLostEtcdData(record.Hosts.Get(tx, name)) && claim.EtcdPhase() == lifecycle.EtcdVoting && !claim.NeedsFreshEtcd():
			return route.Errorf(http.StatusConflict, "host %q has its address, and is still taking up a change. To give it fresh etcd data, run this again once `muster describe cluster %s` shows that as done",
				name, text.Ref(allocation.Cluster))
		default:
			if result.FreshEtcdData = true; claim.IsStaying() && !claim.IsKept() && (claim.NeedsFreshEtcd() || claim.EtcdPhase() != lifecycle.EtcdVoting) {
				return nil
			}
			if err = maySpareMember(tx, allocation, *claim); err == nil {
				err = record.AskFreshEtcd(tx, allocation, name)
			}
		}
		if err != nil {
			return err
		}
		return cmp.Or(record.OutdateConditions(tx, cluster), record.AddEvent(tx, "Cluster", cluster, event))
	})
	return result, err
}

// rejoining finds the place of a host that a caller may have rejoin now.
func rejoining(view store.View, caller *auth.Caller, name string) (*api.Cluster, *record.Allocation, *record.Claim, error) {
	refuse := func(format string, args ...any) (*api.Cluster, *record.Allocation, *record.Claim, error) {
		return nil, nil, nil, route.Errorf(http.StatusConflict, format, args...)
	}
	if err := caller.MayUse(view, name); err != nil {
		return nil, nil, nil, err
	}
	if record.Hosts.Get(view, name) == nil {
		return nil, nil, nil, route.Errorf(http.StatusNotFound, "there is no host %.80q; `muster get hosts` lists them", name)
	}
	allocation, claim := record.HolderOf(view, name)
	if claim == nil {
		return refuse("host %q is in no cluster, so it has none to rejoin. If it has a new address, have an administrator set the Host's spec.address", name)
	}
	cluster := record.ClusterOf(view, allocation)
	switch unready := record.AwaitsFormat(view, record.RejoinFormat); {
	case cluster == nil || cluster.DeletionTimestamp != nil || claim.IsWiping():
		return refuse("host %q is leaving cluster %s, and that cannot be undone", name, allocation.Cluster)
	case unready != nil:
		return refuse("host %q cannot rejoin yet: %v", name, unready)
	case record.Held(view, cluster):
		return refuse("cluster %q stands still since the site was restored; have an administrator run `muster restore review`", cluster.Name)
	case cluster.Spec.Paused:
		return refuse("cluster %q is paused; run `muster resume %s` first", cluster.Name, text.Ref(allocation.Cluster))
	}
	return cluster, allocation, claim, nil
}

// maySpareMember goes by the steward's last report. The rollout and the steward each check again before they act.
func maySpareMember(view store.View, allocation *record.Allocation, claim record.Claim) error {
	spared, voters, unsound := canSpare(view, allocation, claim.Host)
	restore := "muster restore --cluster " + text.Ref(allocation.Cluster)
	switch {
	case !claim.IsStaying() || claim.IsKept():
		return route.Errorf(http.StatusConflict, "host %q is giving up its place in etcd, so it gets no fresh data; `muster describe cluster %s` says what it waits for",
			claim.Host, text.Ref(allocation.Cluster))
	case spared:
		return nil
	case voters == 1:
		return route.Errorf(http.StatusConflict, "host %q has its address, and is the only etcd member of cluster %s, so no other could give it fresh data. "+
			"If its data is lost, run `%s --snapshot latest`", claim.Host, allocation.Cluster, restore)
	case len(unsound) == 0:
		return route.Errorf(http.StatusConflict, "the etcd of cluster %s has only %d members now, and cannot spare host %q. Try again once the third has joined",
			allocation.Cluster, voters, claim.Host)
	}
	return route.Errorf(http.StatusConflict, "the etcd of cluster %s cannot spare host %q while %s is not healthy. Bring that back first. "+
		"If most members have lost their data, run `%s --from-member`", allocation.Cluster, claim.Host, text.List(unsound), restore)
}

// mayMoveMember refuses to restart a member that works and is needed, and to move the last one at which the others could meet.
func mayMoveMember(view store.View, allocation *record.Allocation, claim record.Claim) error {
	if !claim.IsControlPlane() || !claim.EtcdPhase().Votes() {
		return nil
	}
	spared, voters, unsound := canSpare(view, allocation, claim.Host)
	hasStayed := func(other record.Claim) bool {
		return other.Host != claim.Host && other.IsControlPlane() && other.EtcdPhase().Votes() && !record.HasLostAddress(record.Hosts.Get(view, other.Host))
	}
	seen := record.Observations.Get(view, allocation.Name)
	switch {
	case spared || voters == 1:
	case !slices.ContainsFunc(allocation.Claims, hasStayed):
		return route.Errorf(http.StatusConflict, "every etcd member of cluster %s has another address, so they cannot find each other. Give one of them its old address "+
			"back for now, or run `muster restore --cluster %s --from-member`, which may lose the last writes", allocation.Cluster, text.Ref(allocation.Cluster))
	case seen != nil && record.MemberOn(seen.Report.Etcd, claim.Host).Healthy && !record.HasLostAddress(record.Hosts.Get(view, claim.Host)):
		return route.Errorf(http.StatusConflict, "the etcd of cluster %s would lack a majority while host %q restarts at its new address. Wait for %s to be healthy",
			allocation.Cluster, claim.Host, cmp.Or(text.List(unsound), "a third member"))
	}
	return nil
}

func canSpare(view store.View, allocation *record.Allocation, host string) (spared bool, voters int, unsound []string) {
	c, seen := allocation.Rollout(), record.Observations.Get(view, allocation.Name)
	for _, h := range c.Hosts {
		if seen != nil && record.IsConnected(record.Hosts.Get(view, seen.Steward)) {
			h.Etcd = record.MemberOn(seen.Report.Etcd, h.Name)
		}
		if h.IsControlPlane() && h.EtcdPhase().Votes() {
			voters++
		}
	}
	spared, unsound = c.CanSpare(c.Host(host))
	return spared, voters, unsound
}
