package cluster

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/text"
)

// finishRestore waits until the steward has cleared away the Nodes that only the snapshot had.
func (s *survey) finishRestore(next *record.Draft) {
	if s.reportIsCurrent && s.report.Settled {
		next.Restore = nil
	}
}

// isOutage reports whether a verdict names a fault of etcd, of which its hosts' own troubles are only the signs.
func (v verdict) isOutage() bool {
	return slices.Contains([]string{api.ReasonQuorumLost, api.ReasonDiskFull, api.ReasonAddressChanged, api.ReasonEtcdCorrupt, api.ReasonEtcdFull}, v.reason)
}

// etcdOutage returns how etcd keeps the cluster from being Ready, if it does.
func (s *survey) etcdOutage(quorum verdict) verdict {
	if !quorum.holds() {
		return quorum
	}
	if s.etcdIsFull() {
		return s.room()
	}
	for _, claim := range s.allocation.Claims {
		host := record.Hosts.Get(s.view, claim.Host)
		if short := record.EtcdDiskShortage(host); short != nil && short.Reason == api.ReasonDiskFull && claim.ServesAPI() && claim.IsStaying() &&
			record.IsConnected(host) && !record.MemberOn(s.report.Etcd, claim.Host).Healthy {
			return verdict{reason: short.Reason, message: short.Message}
		}
	}
	return quorum
}

// quorum counts a cluster whose API answers as having one, whatever a slow probe of its members found.
func (s *survey) quorum() verdict {
	c := s.allocation.Rollout()
	for _, h := range c.Hosts {
		h.Etcd = record.MemberOn(s.report.Etcd, h.Name)
	}
	healthy, others := c.Quorum()
	holds := func(message string) verdict {
		if s.etcdIsFull() {
			message += ", but is full. See the condition " + api.ClusterEtcdHasRoom
		}
		return verdict{reason: api.ReasonReady, message: message}
	}
	switch space := s.etcd().Space; {
	case s.orders.Restore != nil && s.reportIsCurrent && s.report.Problem != "":
		return verdict{reason: api.ReasonProgressing, message: fmt.Sprintf("restoring etcd on %s, which waits for this: %s", s.allocation.Steward, s.report.Problem)}
	case s.orders.Restore != nil:
		return verdict{reason: api.ReasonProgressing, message: "restoring etcd on " + s.allocation.Steward}
	case !record.IsConnected(record.Hosts.Get(s.view, s.allocation.Steward)):
		return verdict{reason: api.ReasonHostSilent, unknown: true, message: fmt.Sprintf(
			"no agent of an etcd member answers. If %s will not return, run `muster host replace %s`, likewise for the others, and then `%s --snapshot latest`",
			text.List(append(healthy, others...)), cmp.Or(append(slices.Concat(healthy, others), s.allocation.Steward)...), s.restoreCommand())}
	case s.etcd().Corrupt:
		return s.corruption(len(healthy) + len(others))
	case len(others) == 0 && s.etcdIsFull():
		return holds("etcd has a majority")
	case len(others) == 0:
		return holds("every member of etcd is healthy")
	case len(healthy) > len(others) || s.report.Serving:
		return holds("etcd has a majority without " + text.List(others))
	case space != nil && len(healthy) == 0 && slices.Equal(others, []string{space.Defragmenting}):
		return holds("etcd's only member answers nothing while it is defragmented")
	}
	return s.noMajority(slices.Concat(healthy, others))
}

func (s *survey) restoreCommand() string {
	return "muster restore --cluster " + text.Ref(s.allocation.Cluster)
}

func (s *survey) corruption(voters int) verdict {
	const alarm = "etcd has raised the alarm CORRUPT, and serves nothing"
	members := s.etcd().Members
	i := slices.IndexFunc(members, func(m protocol.EtcdMember) bool { return m.Corrupt && s.allocation.ClaimOn(m.Host) != nil })
	if i < 0 || voters < 3 {
		return verdict{reason: api.ReasonEtcdCorrupt, message: fmt.Sprintf("%s. No majority of its members is known to agree, so run `%s --snapshot latest`", alarm, s.restoreCommand())}
	}
	return verdict{reason: api.ReasonEtcdCorrupt, message: fmt.Sprintf(
		"%s: the data of %s differs from the others'. Run `muster host rejoin %[2]s`; the alarm is cleared once that member has left", alarm, members[i].Host)}
}

// noMajority advises a restore only if no cause is known whose cure loses nothing.
func (s *survey) noMajority(voters []string) verdict {
	var away, moved, lost, restarting []string
	for _, name := range voters {
		host, claim := record.Hosts.Get(s.view, name), *s.allocation.ClaimOn(name)
		switch short := record.EtcdDiskShortage(host); {
		case record.HasLostEtcdData(host):
			lost = append(lost, name)
		case !record.IsConnected(host):
			away = append(away, name)
		case short != nil && short.Reason == api.ReasonDiskFull:
			return verdict{reason: api.ReasonDiskFull, message: "etcd has no majority: " + short.Message}
		case record.HasLostAddress(host):
			moved = append(moved, name)
		case claim.IsRestarting() && s.problemOn(name) == "":
			restarting = append(restarting, name)
		}
	}
	hadOne, restore := meta.FindStatusCondition(s.cluster.Status.Conditions, api.ClusterQuorum), s.restoreCommand()
	switch {
	case len(lost) == len(voters):
		return verdict{reason: api.ReasonQuorumLost, message: fmt.Sprintf(
			"etcd has lost its data on %s, and no member is left. Put the data back, or run `%s --snapshot latest`", text.List(lost), restore)}
	case 2*len(lost) >= len(voters):
		return verdict{reason: api.ReasonQuorumLost, message: fmt.Sprintf(
			"etcd has no majority, since it has lost its data on %s. Put the data back, or run `%s --from-member`, which may lose the last writes", text.List(lost), restore)}
	case len(moved) == len(voters) && len(voters) > 1:
		return verdict{reason: api.ReasonAddressChanged, message: fmt.Sprintf(
			"etcd has no majority, since %s all have other addresses. Give one of them its old address back, or run `%s --from-member`, which may lose the last writes",
			text.List(moved), restore)}
	case len(moved) > 0:
		return verdict{reason: api.ReasonAddressChanged, message: fmt.Sprintf(
			"etcd cannot be reached, since host %s no longer has the address %s. Give it that back, or run `muster host rejoin %[1]s`, which keeps etcd's data",
			moved[0], s.allocation.ClaimOn(moved[0]).Addresses[0].Addr())}
	case len(restarting) > 0 && 2*len(restarting) >= len(voters)-1:
		return verdict{reason: api.ReasonProgressing, message: "etcd is restarting on " + text.List(restarting)}
	case !record.EtcdHasRun(s.view, s.allocation) && (hadOne == nil || hadOne.Reason == api.ReasonProgressing):
		return verdict{reason: api.ReasonProgressing, message: "etcd is starting"}
	}
	mend := "Bring back " + text.List(away)
	if len(away) == 0 {
		mend = fmt.Sprintf("Its hosts answer, so see `muster host logs %s etcd`, and the network between them", s.allocation.Steward)
	}
	return verdict{reason: api.ReasonQuorumLost, message: fmt.Sprintf(
		"etcd has no majority. %s. If their data is lost, run `%s --from-member`, or with --snapshot latest if no member is left", mend, restore)}
}
