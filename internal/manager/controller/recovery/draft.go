package recovery

import (
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/rollout"
)

// draft sets next, unless nothing is left to make it from.
func (ch *change) draft() bool {
	next := ch.allocation.Edit()
	next.Claims = slices.DeleteFunc(next.Claims, func(c record.Claim) bool {
		// Absence from a list is no order to erase: the host may have been written off with the only copy of a volume.
		spared := slices.Contains(ch.dismissed, c.Host) && c.IsNode() && !record.MayErase(ch.view, ch.allocation, c)
		return spared || slices.Contains(ch.left, c.Host) || slices.Contains(ch.joined, c.Host)
	})
	for _, host := range ch.joined {
		held := ch.holdings[host]
		claim := record.Claim{
			Host: host, UID: held.Claim, Group: held.Self.Group, Addresses: held.Self.Addresses,
			Architecture: record.Hosts.Get(ch.view, host).Status.Facts.Architecture, State: next.NewState(),
		}
		// Nobody else can vouch for a standby, and it runs nothing. So it is freed, and placement finds another.
		if held.Standby {
			ch.do(&claim, lifecycle.Release)
		}
		next.Claims = append(next.Claims, claim)
	}
	slices.SortFunc(next.Claims, func(a, b record.Claim) int { return strings.Compare(a.Host, b.Host) })
	for i := range next.Claims {
		claim := &next.Claims[i]
		if slices.Contains(ch.dismissed, claim.Host) {
			claim.State = rollout.State{}
			ch.do(claim, lifecycle.TearDown)
		} else if held := ch.holdings[claim.Host]; held != nil && !held.Standby {
			ch.takeAfter(next, claim, held)
		}
	}
	if len(ch.left)+len(ch.joined)+len(ch.dismissed) > 0 {
		next.PlaceAgain()
	}

	first := slices.IndexFunc(next.Claims, record.Claim.IsControlPlane)
	switch {
	case first < 0:
		ch.object("If it was deleted after the backup, delete it again; that wipes no other cluster")
		return false
	case record.OrdersOf(ch.view, next).Restore != nil && len(ch.holdings) > 0:
		ch.beyondRepair("its etcd was being rebuilt when the backup was taken")
	case next.Step <= ch.allocation.Step && !slices.Equal(controlPlaneOf(next), controlPlaneOf(ch.allocation)) && len(ch.silent) == 0:
		ch.beyondRepair("its control plane has other hosts, and no steward says how it got them")
	}
	if steward := next.ClaimOn(next.Steward); steward == nil || !steward.IsControlPlane() {
		next.Steward = next.Claims[first].Host
	}
	ch.next = next
	return true
}

func (ch *change) do(claim *record.Claim, event lifecycle.Event) {
	if err := claim.Do(event, time.Now()); err != nil {
		ch.beyondRepair("%s: %v", claim.Host, err)
	}
}

// takeAfter has a member run what its host does. A plan that went back on a version or on etcd's data would break the cluster.
func (ch *change) takeAfter(next *record.Allocation, claim *record.Claim, held *protocol.Holding) {
	if claim.IsStandby() {
		if !ch.isPeer(claim.Host) && !slices.Contains(ch.joined, claim.Host) {
			ch.object("No control-plane host that the store knows names %s: restore a later backup, or run `muster agent wipe` there", claim.Host)
		}
		ch.do(claim, lifecycle.Found)
		claim.PodCIDRs = held.Self.PodCIDRs
		for _, model := range ch.allocation.Claims {
			if model.Group == claim.Group && model.IsSetUp() {
				claim.Runs = model.Runs
				claim.MarkSetUp()
			}
		}
	}
	for _, setup := range []*rollout.Setup{&claim.Runs.API, &claim.Runs.Controllers, &claim.Runs.Node} {
		if setup.Version != "" {
			setup.Version = held.Version
		}
	}
	if !claim.IsControlPlane() {
		return
	}
	if !held.Etcd.Off && !held.Self.NoAPI {
		ch.do(claim, lifecycle.FindVoting)
	}
	claim.EtcdData, next.Step = held.Etcd.Data, max(next.Step, held.Step, held.Etcd.Data)
	if api.CompareVersions(held.Version, next.Version) > 0 {
		next.Version = held.Version
	}
}

func controlPlaneOf(allocation *record.Allocation) (hosts []string) {
	for _, claim := range allocation.Claims {
		if claim.IsControlPlane() {
			hosts = append(hosts, claim.Host)
		}
	}
	return hosts
}
