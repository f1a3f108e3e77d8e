package etcdkv

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/proxy/grpcproxy/adapter"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/manager/kv"
)

var errLeaderChanged = errors.New("the store lost or changed its leader")

// local is the link to a member in this process. It serves a learner too: only etcd's network front turns a learner's
// clients away, while Raft forwards its writes and confirms its reads like any follower's.
type local struct {
	server  *etcdserver.EtcdServer
	watches etcdserverpb.WatchClient
	stop    func()
	padding padding
	// written counts the bytes of all transactions.
	written atomic.Int64

	mu sync.Mutex
	// term ends when leader does.
	leader  uint64
	term    context.Context
	endTerm context.CancelFunc
}

func newLocal(server *etcdserver.EtcdServer, stop func()) *local {
	l := &local{server: server, watches: adapter.WatchServerToWatchClient(v3rpc.NewWatchServer(server)), stop: sync.OnceFunc(stop)}
	l.padding.due = make(chan struct{}, 1)
	l.term, l.endTerm = context.WithCancel(context.Background())
	return l
}

// followLeader looks for itself, because etcd announces a new leader but not the loss of one.
func (l *local) followLeader(ctx context.Context) {
	wait.Until(func() { l.currentTerm() }, 100*time.Millisecond, ctx.Done())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.endTerm()
}

func (l *local) currentTerm() context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	if leader := l.server.Lead(); leader != l.leader {
		l.endTerm()
		l.leader = leader
		l.term, l.endTerm = context.WithCancel(context.Background())
	}
	return l.term
}

func (l *local) write(ctx context.Context, call func(context.Context) error) error {
	term := l.currentTerm()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(term, cancel)()
	err := call(ctx)
	if err != nil && term.Err() != nil {
		return errLeaderChanged
	}
	return err
}

func (l *local) watch(ctx context.Context, call func(context.Context, etcdserverpb.WatchClient) error) error {
	return l.write(ctx, func(ctx context.Context) error { return call(ctx, l.watches) })
}

func (l *local) keepAlive(ctx context.Context, id int64) error {
	if _, err := l.server.LeaseRenew(ctx, lease.LeaseID(id)); !errors.Is(err, lease.ErrLeaseNotFound) {
		return err
	}
	return nil
}

func (l *local) measure(context.Context) (kv.Space, error) {
	exhausted := slices.ContainsFunc(l.server.Alarms(), func(alarm *etcdserverpb.AlarmMember) bool { return alarm.Alarm == etcdserverpb.AlarmType_NOSPACE })
	return kv.Space{InUse: l.server.Backend().SizeInUse(), Exhausted: exhausted}, nil
}

// shrink defragments this member. Each of the others sees the alarm, and does the same.
func (l *local) shrink(ctx context.Context) error {
	return cmp.Or(l.server.Defragment(), disarm(ctx, l.server.Alarm))
}

func (l *local) close() { l.stop() }
