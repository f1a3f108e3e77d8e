package etcdkv

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/manager/kv"
)

// writePatience is longer than an election. etcd itself would let a write that its old leader took along wait for 7 s.
const writePatience = 3 * time.Second

// remote is a link with a connection to each member, of which it uses one at a time. etcd's own client spreads calls
// over all that look connected, frozen and cut-off ones too, which a lease of two seconds does not survive.
type remote struct {
	connections    []*grpc.ClientConn
	members        *kv.Rotation[*grpc.ClientConn]
	user, password string
	token          atomic.Pointer[string]
	cancel         context.CancelFunc
}

// Dial connects on first use, to an etcd of version 3.4 or later.
func Dial(to kv.Remote) (*Backend, error) {
	r := &remote{}
	var found bool
	if r.user, r.password, found = strings.Cut(to.Credentials, ":"); to.Credentials != "" && (!found || r.user == "") {
		return nil, errors.New("etcd's credentials are one line, USER:PASSWORD")
	}
	security := insecure.NewCredentials()
	if to.TLS != nil {
		security = credentials.NewTLS(to.TLS)
	}
	for _, server := range to.Servers {
		connection, err := grpc.NewClient("passthrough:///"+server, grpc.WithTransportCredentials(security), grpc.WithNoProxy(),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
			grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
				MinConnectTimeout: 3 * time.Second,
			}))
		if err != nil {
			return nil, err
		}
		r.connections = append(r.connections, connection)
	}
	r.members = kv.NewRotation(r.connections, memberAtFault)
	b := &Backend{keys: clientv3.NewKVFromKVClient(etcdserverpb.NewKVClient(r), nil), leases: etcdserverpb.NewLeaseClient(r), link: r, prefix: "/" + to.Prefix + "/"}
	b.space.quota, b.space.leastHistory, b.space.compacting = to.Quota, 256<<20, make(chan struct{}, 1)
	b.open, r.cancel = context.WithCancel(context.Background())
	go b.watchSpace(5 * time.Second)
	return b, nil
}

func memberAtFault(err error) bool {
	return status.Code(err) == codes.Unavailable || status.Code(err) == codes.DeadlineExceeded
}

// Invoke implements grpc.ClientConnInterface.
func (r *remote) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	send := r.members.Once
	if _, reads := request.(*etcdserverpb.RangeRequest); reads {
		send = r.members.Each
	}
	return send(ctx, r.signedIn(func(ctx context.Context, member *grpc.ClientConn) error {
		return member.Invoke(ctx, method, request, reply, options...)
	}))
}

// NewStream implements grpc.ClientConnInterface. A stream that was opened here could not report its member's failure.
func (r *remote) NewStream(_ context.Context, _ *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, fmt.Errorf("%s: %w", method, errors.ErrUnsupported)
}

func (r *remote) write(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	return call(ctx)
}

func (r *remote) watch(ctx context.Context, call func(context.Context, etcdserverpb.WatchClient) error) error {
	// Without WithRequireLeader, a watch on a member that is cut off hangs in silence.
	return r.members.Once(clientv3.WithRequireLeader(ctx), r.signedIn(func(ctx context.Context, member *grpc.ClientConn) error {
		return call(ctx, etcdserverpb.NewWatchClient(member))
	}))
}

func (r *remote) keepAlive(ctx context.Context, id int64) error {
	return r.members.Each(ctx, r.signedIn(func(ctx context.Context, member *grpc.ClientConn) error {
		stream, err := etcdserverpb.NewLeaseClient(member).LeaseKeepAlive(ctx)
		if err != nil {
			return err
		}
		_ = stream.Send(&etcdserverpb.LeaseKeepAliveRequest{ID: id}) // Recv has the cause
		_, err = stream.Recv()
		return err
	}))
}

func (r *remote) measure(ctx context.Context) (kv.Space, error) {
	state, err := etcdserverpb.NewMaintenanceClient(r).Status(ctx, &etcdserverpb.StatusRequest{})
	exhausted := slices.ContainsFunc(state.GetErrors(), func(alarm string) bool { return strings.Contains(alarm, etcdserverpb.AlarmType_NOSPACE.String()) })
	return kv.Space{Quota: max(0, state.GetDbSizeQuota()), InUse: state.GetDbSizeInUse(), Exhausted: exhausted}, err
}

// shrink defragments one member at a time. That pauses each, but none takes writes anyway.
func (r *remote) shrink(ctx context.Context) (err error) {
	for _, connection := range r.connections {
		err = errors.Join(err, r.signedIn(func(ctx context.Context, member *grpc.ClientConn) error {
			_, err := etcdserverpb.NewMaintenanceClient(member).Defragment(ctx, &etcdserverpb.DefragmentRequest{})
			return err
		})(ctx, connection))
	}
	return errors.Join(err, disarm(ctx, func(ctx context.Context, request *etcdserverpb.AlarmRequest) (*etcdserverpb.AlarmResponse, error) {
		return etcdserverpb.NewMaintenanceClient(r).Alarm(ctx, request)
	}))
}

func (r *remote) wrote(int) {}

func (r *remote) close() {
	r.cancel()
	for _, connection := range r.connections {
		_ = connection.Close()
	}
}

type memberCall = func(context.Context, *grpc.ClientConn) error

// signedIn sends the user's token along, and gets another when there is none or etcd no longer takes it.
func (r *remote) signedIn(call memberCall) memberCall {
	return func(ctx context.Context, member *grpc.ClientConn) error {
		if r.user == "" {
			return denied(call(ctx, member))
		}
		if token := r.token.Load(); token != nil {
			err := call(metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, *token), member)
			if !isAny(err, rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision) {
				return denied(err)
			}
		}
		signed, err := etcdserverpb.NewAuthClient(member).Authenticate(ctx, &etcdserverpb.AuthenticateRequest{Name: r.user, Password: r.password})
		if err != nil {
			return denied(err)
		}
		r.token.Store(&signed.Token)
		return denied(call(metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, signed.Token), member))
	}
}

func denied(err error) error {
	if isAny(err, rpctypes.ErrAuthFailed, rpctypes.ErrAuthNotEnabled, rpctypes.ErrPermissionDenied, rpctypes.ErrUserEmpty) {
		return fmt.Errorf("%w: %s", kv.ErrDenied, rpctypes.ErrorDesc(err))
	}
	return err
}

func isAny(err error, kinds ...error) bool {
	for _, kind := range kinds {
		if errors.Is(rpctypes.Error(err), kind) {
			return true
		}
	}
	return false
}
