package etcdkv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.etcd.io/etcd/server/v3/proxy/grpcproxy/adapter"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3/raftpb"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/manager/kv"
)

// maxMembers bounds the group. Five of them vote.
const maxMembers = 15

const embeddedPrefix = "/muster/"

// A start reads every file of the write-ahead log several times, and etcd's own size for them is 64 MB.
func init() { wal.SegmentSizeBytes = 16 << 20 }

// DefaultQuota is the most that etcd advises.
const DefaultQuota = 8 << 30

// Config is what an embedded member runs with.
type Config struct {
	Dir, Name string
	// Address is the HOST:PORT at which the other members reach Peers.
	Address string
	// Peers takes their connections. Without it the member stays alone.
	Peers net.Listener
	// Invitation makes a Dir without data join a group instead of founding one.
	Invitation *kv.Invitation
	// History is how long etcd keeps old versions. Muster never reads them; the default of a minute lets a long List finish.
	History time.Duration
	// Quota bounds the database, in bytes; by default DefaultQuota.
	Quota int64
	Log   *slog.Logger
}

// Embedded is an etcd member in this process. It is a kv.Backend and a kv.Group.
type Embedded struct {
	*Backend
	config  Config
	etcd    *embed.Etcd
	client  *clientv3.Client
	peers   *peers
	local   *local
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Embed runs a one-member etcd in this process, with its data in dir. It listens on no socket.
func Embed(ctx context.Context, dir string) (*Embedded, error) {
	return Start(ctx, Config{Dir: dir, Name: "default", Address: "localhost:2380", Log: slog.New(slog.DiscardHandler)})
}

// HasData reports whether a member has run in dir.
func HasData(dir string) bool { return wal.Exist(logDir(dir)) }

// Start returns once the member is part of a group that has a leader, however long that takes.
func Start(ctx context.Context, config Config) (*Embedded, error) {
	if strings.ContainsAny(config.Name, ",=") || config.Name == "" {
		return nil, kv.Refusef("%q cannot be a manager's name; give another with --name", config.Name)
	}
	if err := durable.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, err
	}
	config.Quota = cmp.Or(config.Quota, DefaultQuota)
	m := &Embedded{config: config}
	var err error
	if m.peers, err = openPeers(config); err != nil {
		return nil, err
	}
	if m.etcd, err = startEtcd(config.forEtcd(m.peers.files)); err != nil {
		return nil, fmt.Errorf("starting the embedded etcd in %s: %w", config.Dir, err)
	}
	server := m.etcd.Server
	m.client = v3client.New(server)
	m.local = newLocal(server, m.stop)
	m.Backend = &Backend{keys: m.client.KV, leases: adapter.LeaseServerToLeaseClient(v3rpc.NewLeaseServer(server)), link: m.local, prefix: embeddedPrefix}
	m.space.quota, m.space.leastHistory, m.space.compacting = config.Quota, 8<<20, make(chan struct{}, 1)
	m.space.log.Store(config.Log)
	m.open, m.cancel = context.WithCancel(context.Background())
	m.running.Go(func() { m.local.followLeader(m.open) })
	if config.Peers != nil {
		m.peers.serve(config.Peers, m.peerHandler())
	}
	m.running.Go(func() { m.campaignAlone(m.open) })
	if err := m.awaitReady(ctx); err != nil {
		m.stop()
		return nil, err
	}
	if _ = m.measure(ctx); m.Space().Exhausted {
		m.awaitReclaim(ctx)
	}
	m.running.Go(func() { m.keepUp(m.open) })
	m.running.Go(func() { m.watchSpace(time.Second) })
	m.running.Go(func() { m.local.pad(m.open) })
	return m, nil
}

// startEtcd outlasts the panic with which etcd meets data that it cannot make sense of.
func startEtcd(config *embed.Config) (etcd *embed.Etcd, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = kv.Damagef("%v", cause)
		}
	}()
	return embed.StartEtcd(config)
}

func (c Config) forEtcd(peerTLS transport.TLSInfo) *embed.Config {
	config := embed.NewConfig()
	config.Dir, config.Name, config.ZapLoggerBuilder = c.Dir, c.Name, embed.NewZapLoggerBuilder(logTo(c.Log))
	config.ListenClientUrls, config.ListenPeerUrls, config.AdvertiseClientUrls = nil, nil, nil
	config.AdvertisePeerUrls, config.PeerTLSInfo = []url.URL{{Scheme: "https", Host: c.Address}}, peerTLS
	config.InitialCluster = c.Name + "=" + peerURL(c.Address)
	if c.Invitation != nil {
		config.ClusterState = embed.ClusterStateFlagExisting
		for i, address := range c.Invitation.Peers {
			config.InitialCluster += fmt.Sprintf(",%s-peer-%d=%s", c.Name, i, peerURL(address))
		}
	}
	// An election, a lease and the election timeout that a new leader adds to it come to less than five seconds.
	config.TickMs, config.ElectionMs = 60, 600
	// etcd's check refuses every change for five seconds after a member connects. Member has its own.
	config.StrictReconfigCheck, config.MaxLearners = false, maxMembers
	config.AutoCompactionMode, config.AutoCompactionRetention = "periodic", cmp.Or(c.History, time.Minute).String()
	config.QuotaBackendBytes = c.Quota
	// A database that is full already needs room in which to delete. Users' writes still stop by the quota.
	if file, err := os.Stat(databasePath(c.Dir)); err == nil {
		config.QuotaBackendBytes = max(c.Quota, file.Size()+c.Quota/4)
	}
	config.SnapshotCount, config.SnapshotCatchUpEntries = 1000, catchUpEntries
	// A start reads every file of the write-ahead log. etcd keeps those that it still needs, whatever this says.
	config.MaxWalFiles = 1
	return config
}

// campaignAlone starts the election at once if this member is the only voter. etcd would first wait for up to ElectionMs.
func (m *Embedded) campaignAlone(ctx context.Context) {
	server := m.etcd.Server
	id := uint64(server.MemberID())
	// Raft ignores the order until the member has applied the changes to the group that its log holds.
	_ = wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		if server.Lead() != 0 || len(m.otherVoters()) > 0 || m.config.Invitation != nil {
			return true, nil
		}
		return false, server.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &id, To: &id})
	})
}

func (m *Embedded) awaitReady(ctx context.Context) error {
	for remind := time.Tick(3 * time.Second); ; {
		select {
		case <-m.etcd.Server.ReadyNotify():
			return nil
		case <-m.etcd.Server.StopNotify():
			return m.whyStopped()
		case <-ctx.Done():
			return ctx.Err()
		case <-remind:
			m.config.Log.Warn("the store is not up yet; waiting for a majority of the voting managers", "others", m.otherVoters(),
				"ifTheyAreLost", "stop this manager; `muster backup --help` says how to carry on from its disk")
		}
	}
}

// Wait returns nil after Close, and kv.ErrRemoved if the member stopped because the group no longer has it.
func (m *Embedded) Wait() error {
	<-m.etcd.Server.StopNotify()
	return m.whyStopped()
}

// Unless it is closed, etcd stops only on learning of its removal: it meets every other trouble with a panic.
func (m *Embedded) whyStopped() error {
	if errors.Is(m.open.Err(), context.Canceled) {
		return nil
	}
	return fmt.Errorf("%w. To bring it back, delete %s and start it with --join", kv.ErrRemoved, m.config.Dir)
}

func (m *Embedded) stop() {
	m.cancel()
	m.running.Wait()
	// A defragmentation must not meet a database that is being closed.
	_, _, _ = m.space.reclaiming.Do("", func() (any, error) { return nil, nil })
	_ = m.client.Close() // it has no connection, and reports only its own cancellation
	// This hands the leadership on, for which the peers must still get through.
	m.etcd.Close()
	m.peers.close()
}
