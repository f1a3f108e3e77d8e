package etcd

import (
	"context"
	"slices"
	"strings"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// member is one member as it was found. answers is what a probe found just now; Healthy may be a probe behind.
type member struct {
	protocol.EtcdMember
	id             uint64
	answers, leads bool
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

func (all members) leader() *member {
	return all.find(func(m *member) bool { return m.leads })
}

func (all members) votersBut(one *member) (rest, answering members) {
	rest = slices.DeleteFunc(slices.Clone(all), func(m *member) bool { return m == one || m.Learner })
	return rest, slices.DeleteFunc(slices.Clone(rest), func(m *member) bool { return !m.answers })
}

func (all members) isWhole() bool {
	return len(all) > 0 && all.find(func(m *member) bool { return !m.answers || m.Learner }) == nil
}

func (all members) report() protocol.EtcdReport {
	var report protocol.EtcdReport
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
		m := &member{id: listed.GetID(), EtcdMember: protocol.EtcdMember{Host: s.hostAt(listed.GetPeerURLs()), Learner: listed.GetIsLearner()}}
		if status := statuses[m.Host]; status.GetHeader().GetMemberId() == m.id {
			m.answers, m.leads, m.Index = status.GetLeader() != 0 && leads(statuses[source]), leads(status), status.GetRaftAppliedIndex()
		}
		m.Healthy = m.answers
		found = append(found, m)
	}
	slices.SortFunc(found, func(a, b *member) int { return strings.Compare(a.Host, b.Host) })
	return found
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

func (s *steward) hostAt(urls []string) string {
	for _, peer := range s.Node.Peers {
		if peer.IsControlPlane() && slices.Contains(urls, kubeconf.EtcdPeerURL(peer)) {
			return peer.Name
		}
	}
	return strings.Join(urls, ",")
}

func (s *steward) forgive(found members) {
	for _, m := range found {
		m.Healthy, s.wasHealthy[m.id] = m.answers || s.wasHealthy[m.id], m.answers
	}
}
