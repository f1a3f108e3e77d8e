package etcd

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// member is one member as it was found. answers is what a probe found just now; Healthy may be a probe behind.
type member struct {
	protocol.EtcdMember
	id             uint64
	answers, leads bool
	// started members have served at some time, and moved ones are listed at another address than their host's.
	started, moved bool
	// These are known of a member that answers, and alarms only of the leader.
	space    protocol.EtcdSpace
	revision int64
	alarms   []*pb.AlarmMember
}

// members are in the order of their hosts' names.
type members []*member

func (all members) find(fits func(*member) bool) *member {
	if i := slices.IndexFunc(all, fits); i >= 0 {
		return all[i]
	}
	return nil
}

func (all members) on(host string) *member {
	return all.find(func(m *member) bool { return m.Host == host })
}

func (all members) withID(id uint64) *member {
	return all.find(func(m *member) bool { return m.id == id })
}

// fullest returns the voter that has taken the most of its quota, or nil if none answers.
func (all members) fullest() *member {
	_, answering := all.votersBut(nil)
	if len(answering) == 0 {
		return nil
	}
	return slices.MaxFunc(answering, func(a, b *member) int { return cmp.Compare(a.space.Share(), b.space.Share()) })
}

func (all members) hasAlarm(kind pb.AlarmType) bool {
	leader := all.leader()
	return leader != nil && slices.ContainsFunc(leader.alarms, func(alarm *pb.AlarmMember) bool { return alarm.GetAlarm() == kind })
}

func (all members) leader() *member {
	return all.find(func(m *member) bool { return m.leads })
}

func (all members) votersBut(one *member) (rest, answering members) {
	rest = slices.DeleteFunc(slices.Clone(all), func(m *member) bool { return m == one || m.Learner })
	return rest, slices.DeleteFunc(slices.Clone(rest), func(m *member) bool { return !m.answers })
}

func (all members) isWhole() bool {
	return len(all) > 0 && all.find(func(m *member) bool { return !m.answers || m.Learner || m.moved }) == nil
}

func (all members) report() protocol.EtcdReport {
	report := protocol.EtcdReport{Corrupt: all.hasAlarm(pb.AlarmType_CORRUPT)}
	led := all.find(func(m *member) bool { return m.Healthy }) != nil
	for _, m := range all {
		if report.Members = append(report.Members, m.EtcdMember); led {
			report.Members[len(report.Members)-1].Index = 0
		}
	}
	return report
}

// survey asks every control-plane host. The list of members is the leader's if there is one, and so is current.
func (s *steward) survey(ctx context.Context) members {
	statuses := s.statuses(ctx)
	source := s.source(statuses)
	if source == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	list, err := pb.NewClusterClient(s.conns[source]).MemberList(ctx, &pb.MemberListRequest{Linearizable: leads(statuses[source])})
	if err != nil {
		return nil
	}
	var found members
	for _, listed := range list.GetMembers() {
		m := &member{id: listed.GetID(), started: len(listed.GetClientURLs()) > 0, EtcdMember: protocol.EtcdMember{Learner: listed.GetIsLearner()}}
		m.Host, m.moved = s.hostOf(listed)
		if status := statuses[m.Host]; status.GetHeader().GetMemberId() == m.id {
			m.answers, m.leads, m.Index = status.GetLeader() != 0 && leads(statuses[source]), leads(status), status.GetRaftAppliedIndex()
			m.space = protocol.EtcdSpace{Size: status.GetDbSize(), InUse: status.GetDbSizeInUse(), Quota: s.quotaOf(status)}
			m.revision = status.GetHeader().GetRevision()
		}
		m.Healthy = m.answers
		found = append(found, m)
	}
	// The status has the alarms only as text, and asking for them costs an entry in etcd's log.
	if leader := found.leader(); leader != nil && len(statuses[leader.Host].GetErrors()) > 0 {
		raised, err := pb.NewMaintenanceClient(s.conns[leader.Host]).Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET})
		if err != nil {
			return nil
		}
		leader.alarms = raised.GetAlarms()
		for _, alarm := range leader.alarms {
			if m := found.withID(alarm.GetMemberID()); m != nil && alarm.GetAlarm() == pb.AlarmType_CORRUPT {
				m.Corrupt = true
			}
		}
	}
	slices.SortFunc(found, func(a, b *member) int { return strings.Compare(a.Host, b.Host) })
	return found
}

// quotaOf returns 0 for a member without one. Before version 3.6 a member does not tell, and this host's flag must do.
func (s *steward) quotaOf(status *pb.StatusResponse) int64 {
	const byDefault = 2 << 30
	flag, _ := strconv.ParseInt(s.Node.Options[protocol.TierAPI].Args[api.ProgramEtcd]["quota-backend-bytes"], 0, 64)
	return max(cmp.Or(status.GetDbSizeQuota(), flag, byDefault), 0)
}

func leads(status *pb.StatusResponse) bool {
	return status.GetLeader() != 0 && status.GetLeader() == status.GetHeader().GetMemberId()
}

func (s *steward) statuses(ctx context.Context) map[string]*pb.StatusResponse {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var mu sync.Mutex
	var asking sync.WaitGroup
	statuses := map[string]*pb.StatusResponse{}
	for host, conn := range s.conns {
		asking.Go(func() {
			if status, err := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{}); err == nil {
				mu.Lock()
				defer mu.Unlock()
				statuses[host] = status
			}
		})
	}
	asking.Wait()
	return statuses
}

// source picks the host to ask for the members. After a restore, hosts that serve no API may still run the cluster that was given up.
func (s *steward) source(statuses map[string]*pb.StatusResponse) (host string) {
	for _, peer := range s.Node.Peers {
		if statuses[peer.Name] != nil && peer.ServesAPI() && (host == "" || peer.Name == s.Node.Self.Name) {
			host = peer.Name
		}
	}
	for other, status := range statuses {
		if leads(status) && status.GetHeader().GetClusterId() == statuses[host].GetHeader().GetClusterId() {
			return other
		}
	}
	return host
}

// hostOf goes by the name first, since a host's address may change. A member has none until it has started.
func (s *steward) hostOf(listed *pb.Member) (host string, moved bool) {
	host = strings.Join(listed.GetPeerURLs(), ",")
	for _, peer := range s.Node.Peers {
		if !peer.IsControlPlane() {
			continue
		}
		isThere := slices.Contains(listed.GetPeerURLs(), kubeconf.EtcdPeerURL(peer))
		if peer.Name == listed.GetName() {
			return peer.Name, !isThere
		} else if isThere {
			host = peer.Name
		}
	}
	return host, false
}

func (s *steward) forgive(found members) {
	for _, m := range found {
		m.Healthy, s.wasHealthy[m.id] = m.answers || s.wasHealthy[m.id], m.answers
	}
}
