package recovery

import (
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/rollout"
)

// draft sets next, unless nothing is left to make it from.
func (ch *change) draft() bool {
	next := ch.allocation.Edit()
	next.Members = slices.DeleteFunc(next.Members, func(m record.Member) bool {
		// Absence from a list is no order to erase: the host may have been written off with the only copy of a volume.
		spared := slices.Contains(ch.dismissed, m.Host) && m.IsNode() && !record.MayErase(ch.view, ch.allocation, m)
		return spared || slices.Contains(ch.left, m.Host) || slices.Contains(ch.joined, m.Host)
	})
	for _, host := range ch.joined {
		held := ch.holdings[host]
		member := record.Member{
			Host: host, Claim: held.Claim, Group: held.Self.Group, Standby: true, Addresses: held.Self.Addresses,
			Architecture: record.Hosts.Get(ch.view, host).Status.Facts.Architecture, State: rollout.State{Reboots: next.Reboots},
		}
		// Nobody else can vouch for a standby, and it runs nothing. So it is freed, and placement finds another.
		if held.Standby {
			member.Stage = record.Wiping
		}
		next.Members = append(next.Members, member)
	}
	slices.SortFunc(next.Members, func(a, b record.Member) int { return strings.Compare(a.Host, b.Host) })
	for i := range next.Members {
		member := &next.Members[i]
		if slices.Contains(ch.dismissed, member.Host) {
			member.Stage, member.State = record.Wiping, rollout.State{}
		} else if held := ch.holdings[member.Host]; held != nil && !held.Standby {
			ch.takeAfter(next, member, held)
		}
	}
	if len(ch.left)+len(ch.joined)+len(ch.dismissed) > 0 {
		next.Generation = 0
	}

	first := slices.IndexFunc(next.Members, record.Member.IsControlPlane)
	switch {
	case first < 0:
		ch.object("If it was deleted after the backup, delete it again; that wipes no other cluster")
		return false
	case next.Restore != nil && len(ch.holdings) > 0:
		ch.beyondRepair("its etcd was being rebuilt when the backup was taken")
	case next.Step <= ch.allocation.Step && !slices.Equal(controlPlaneOf(next), controlPlaneOf(ch.allocation)) && len(ch.silent) == 0:
		ch.beyondRepair("its control plane has other hosts, and no steward says how it got them")
	}
	if steward := next.Member(next.Steward); steward == nil || !steward.IsControlPlane() {
		next.Steward = next.Members[first].Host
	}
	ch.next = next
	return true
}

// takeAfter has a member run what its host does. A plan that went back on a version or on etcd's data would break the cluster.
func (ch *change) takeAfter(next *record.Allocation, member *record.Member, held *protocol.Holding) {
	if member.Standby {
		if !ch.isPeer(member.Host) && !slices.Contains(ch.joined, member.Host) {
			ch.object("No control-plane host that the store knows names %s: restore a later backup, or run `muster agent wipe` there", member.Host)
		}
		member.Standby, member.PodCIDRs = false, held.Self.PodCIDRs
		for _, model := range ch.allocation.Members {
			if model.Group == member.Group && model.SetUp {
				member.Runs, member.SetUp = model.Runs, true
			}
		}
	}
	for _, setup := range []*rollout.Setup{&member.Runs.API, &member.Runs.Controllers, &member.Runs.Node} {
		if setup.Version != "" {
			setup.Version = held.Version
		}
	}
	if !member.IsControlPlane() {
		return
	}
	if !held.Etcd.Off && !held.Self.NoAPI {
		member.Seat = rollout.Voting
	}
	member.Seated, next.Step = held.Etcd.Data, max(next.Step, held.Step, held.Etcd.Data)
	if semver.Compare(held.Version, next.Version) > 0 {
		next.Version = held.Version
	}
}

func controlPlaneOf(allocation *record.Allocation) (hosts []string) {
	for _, member := range allocation.Members {
		if member.IsControlPlane() {
			hosts = append(hosts, member.Host)
		}
	}
	return hosts
}
