package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

var errSuperseded = errors.New("another steward has newer orders")

// follow takes one step towards the orders. Each is decided from what etcd says now, so a lost reply needs no care.
func (s *steward) follow(ctx context.Context, found members) (acted bool, err error) {
	leader := found.leader()
	if leader == nil || s.orders.Paused || s.orders.Step == 0 && found.find(isMoved) == nil {
		return false, nil
	}
	what, step := s.nextStep(found, leader)
	if step == nil && (s.fenced || len(leader.alarms) > 0) {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	// Under the alarm CORRUPT no key can be read, and only the removal of the member that it names ends that.
	if leaving := found.on(s.orders.Leave); leaving == nil || !leaving.Corrupt {
		if err := s.fence(ctx, leader, !found.hasAlarm(pb.AlarmType_NOSPACE)); err != nil || step == nil {
			return false, err
		}
	}
	if err := step(ctx); err != nil {
		return true, fmt.Errorf("%s: %s", what, status.Convert(err).Message())
	}
	return true, nil
}

func isMoved(m *member) bool { return m.moved }

func (s *steward) peerURLs(host string) []string {
	return []string{kubeconf.EtcdPeerURL(s.Node.Peers[slices.IndexFunc(s.Node.Peers, func(p protocol.Peer) bool { return p.Name == host })])}
}

func (s *steward) nextStep(found members, leader *member) (what string, step func(context.Context) error) {
	cluster := pb.NewClusterClient(s.conns[leader.Host])
	leaving, joining := found.on(s.orders.Leave), found.on(s.orders.Join)
	if leaving == nil {
		leaving = found.find(func(m *member) bool { return m.Learner && m != joining })
	}
	switch moved := found.find(isMoved); {
	// The majority that a removal needs may depend on it.
	case moved != nil && moved != leaving:
		return "giving etcd the new address of " + moved.Host, func(ctx context.Context) error {
			_, err := cluster.MemberUpdate(ctx, &pb.MemberUpdateRequest{ID: moved.id, PeerURLs: s.peerURLs(moved.Host)})
			return err
		}
	case leaving != nil:
		return "removing " + leaving.Host + " from etcd", func(ctx context.Context) error { return s.remove(ctx, found, leaving, leader) }
	case s.orders.Join != "" && joining == nil:
		return "adding " + s.orders.Join + " to etcd", func(ctx context.Context) error {
			_, err := cluster.MemberAdd(ctx, &pb.MemberAddRequest{PeerURLs: s.peerURLs(s.orders.Join), IsLearner: true})
			return err
		}
	// etcd itself refuses to promote a learner that has not caught up.
	case s.orders.Promote && joining != nil && joining.Learner && joining.answers:
		return "promoting " + joining.Host + " in etcd", func(ctx context.Context) error {
			_, err := cluster.MemberPromote(ctx, &pb.MemberPromoteRequest{ID: joining.id})
			return err
		}
	}
	return "", nil
}

// remove checks the majority again, since the order was given on an older report. A leader hands over first, which spares an election.
func (s *steward) remove(ctx context.Context, found members, leaving, leader *member) error {
	rest, answering := found.votersBut(leaving)
	if !leaving.Learner && 2*len(answering) <= len(rest) {
		return errors.New("the members that are left would lack a majority")
	}
	conn := s.conns[leader.Host]
	if leaving == leader {
		_, err := pb.NewMaintenanceClient(conn).MoveLeader(ctx, &pb.MoveLeaderRequest{TargetID: answering[0].id})
		return err
	}
	_, err := pb.NewClusterClient(conn).MemberRemove(ctx, &pb.MemberRemoveRequest{ID: leaving.id})
	// A member panics if it is asked for its status after its removal. A closed connection only fails.
	if own := s.conns[leaving.Host]; err == nil && own != nil && leaving.Host != s.orders.Join {
		_ = own.Close()
	}
	return err
}

// fence notes the orders' Step in etcd, unless a higher one is there. A steward that was cut off from the managers,
// and still follows its last orders, stops at that. A full etcd takes no note, and is only asked.
func (s *steward) fence(ctx context.Context, leader *member, note bool) error {
	key, step := []byte("/muster/step/"+s.Node.ClusterUID), fmt.Appendf(nil, "%020d", s.orders.Step)
	request := &pb.TxnRequest{
		Compare: []*pb.Compare{{Key: key, Target: pb.Compare_VALUE, Result: pb.Compare_GREATER, TargetUnion: &pb.Compare_Value{Value: step}}},
	}
	if note {
		request.Failure = []*pb.RequestOp{{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: key, Value: step}}}}
	}
	answer, err := pb.NewKVClient(s.conns[leader.Host]).Txn(ctx, request)
	if err != nil {
		return errors.New(status.Convert(err).Message())
	}
	if s.fenced = note; answer.GetSucceeded() {
		return errSuperseded
	}
	return nil
}
