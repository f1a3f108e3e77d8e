package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// bench is real etcd members on loopback addresses, one for each of three control-plane hosts.
type bench struct {
	t        *testing.T
	peers    []protocol.Peer
	files    transport.TLSInfo
	security *tls.Config
	quota    int64
	// dirs are by host, so that a member starts again with its data.
	dirs map[string]string
}

// spareAddress is for a host that moves.
const spareAddress = "127.0.37.9"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newBench(t *testing.T) *bench {
	b := &bench{t: t, dirs: map[string]string{}}
	serves := []string{"127.0.0.1", spareAddress}
	for n := 1; n <= 3; n++ {
		address := netip.MustParsePrefix(fmt.Sprintf("127.0.37.%d/8", n))
		b.peers = append(b.peers, protocol.Peer{Name: fmt.Sprint("h", n), Group: api.ControlPlaneGroup, Addresses: []netip.Prefix{address}})
		serves = append(serves, address.Addr().String())
	}
	ca := pki.NewAuthority("etcd", time.Now())
	pair := must(must(ca.Authority()).Issue(pki.Profile{Name: "member", Client: true, Serves: serves, Lifetime: time.Hour}, time.Now()))
	write := func(content string) string {
		path := filepath.Join(t.TempDir(), "pem")
		must(0, os.WriteFile(path, []byte(content), 0o600))
		return path
	}
	b.files = transport.TLSInfo{TrustedCAFile: write(ca.Certificate), CertFile: write(pair.Certificate), KeyFile: write(pair.Key), ClientCertAuth: true}
	b.security = must(b.files.ClientConfig())
	return b
}

// start runs the member of the nth host, which joins those before it.
func (b *bench) start(n int) (stop func()) {
	self, config := b.peers[n-1], embed.NewConfig()
	var members []string
	for _, peer := range b.peers[:n] {
		members = append(members, peer.Name+"="+kubeconf.EtcdPeerURL(peer))
	}
	peerURL := []url.URL{*must(url.Parse(kubeconf.EtcdPeerURL(self)))}
	clientURL := []url.URL{{Scheme: "https", Host: netip.AddrPortFrom(self.Address(), protocol.EtcdClientPort).String()}}
	if b.dirs[self.Name] == "" {
		b.dirs[self.Name] = b.t.TempDir()
	}
	config.QuotaBackendBytes, config.BackendBatchInterval = b.quota, 5*time.Millisecond
	config.Name, config.Dir, config.InitialCluster, config.UnsafeNoFsync = self.Name, b.dirs[self.Name], strings.Join(members, ","), true
	config.ListenPeerUrls, config.AdvertisePeerUrls, config.ListenClientUrls, config.AdvertiseClientUrls = peerURL, peerURL, clientURL, clientURL
	config.PeerTLSInfo, config.ClientTLSInfo, config.ZapLoggerBuilder = b.files, b.files, embed.NewZapLoggerBuilder(zap.NewNop())
	// Without etcd's own check, only the steward's stands between an order and the quorum.
	if config.StrictReconfigCheck = false; n > 1 {
		config.ClusterState = embed.ClusterStateFlagExisting
	}
	member, err := embed.StartEtcd(config)
	if err != nil {
		b.t.Fatal(err)
	}
	stop = sync.OnceFunc(member.Close)
	b.t.Cleanup(stop)
	return stop
}

func (b *bench) node(self int) *protocol.Node {
	return &protocol.Node{ClusterUID: "uid", Self: b.peers[self-1], Peers: b.peers}
}

func (b *bench) steward(orders protocol.Orders) *steward {
	s := must(connect(Config{Node: b.node(1), TLS: b.security}))
	b.t.Cleanup(s.close)
	s.orders = orders
	return s
}

func describe(found members) string {
	var words []string
	for _, m := range found {
		words = append(words, m.Host+map[bool]string{true: "(learner)"}[m.Learner]+map[bool]string{false: "(down)"}[m.answers]+map[bool]string{true: "(moved)"}[m.moved])
	}
	return strings.Join(words, " ")
}

// until follows the orders until the members are as wanted and the last step failed with these words, or with none did not fail.
func (b *bench) until(orders protocol.Orders, want, words string) {
	b.t.Helper()
	s := b.steward(orders)
	ctx, cancel := context.WithTimeout(b.t.Context(), 2*time.Minute)
	defer cancel()
	for {
		found := s.survey(ctx)
		_, err := s.follow(ctx, found)
		if describe(found) == want && (err == nil) == (words == "") && strings.Contains(fmt.Sprint(err), words) {
			return
		}
		if time.Sleep(50 * time.Millisecond); ctx.Err() != nil {
			b.t.Fatalf("under %+v the members are %q, not %q; the last step: %v", orders, describe(found), want, err)
		}
	}
}

func TestMembersChangeSafely(t *testing.T) {
	b := newBench(t)
	stopFirst := b.start(1)

	t.Log("a member that never starts leaves the quorum alone, and is removed again")
	b.until(protocol.Orders{Step: 1, Join: "h2", Promote: true}, "h1 h2(learner)(down)", "")
	b.until(protocol.Orders{Step: 2}, "h1", "")

	t.Log("a steward with older orders changes nothing")
	stale := b.steward(protocol.Orders{Step: 1, Join: "h2"})
	if _, err := stale.follow(t.Context(), stale.survey(t.Context())); !errors.Is(err, errSuperseded) {
		t.Fatalf("its step ends with %v", err)
	}

	t.Log("a promotion whose reply is lost is seen to be done")
	b.until(protocol.Orders{Step: 3, Join: "h2"}, "h1 h2(learner)(down)", "")
	b.start(2)
	b.until(protocol.Orders{Step: 4, Join: "h2", Promote: true}, "h1 h2", "")
	retry := b.steward(protocol.Orders{Step: 4, Join: "h2", Promote: true})
	if acted, err := retry.follow(t.Context(), retry.survey(t.Context())); acted || err != nil {
		t.Fatalf("the retry acts (%t), or fails: %v", acted, err)
	}

	t.Log("no member is removed or restarted that the majority needs")
	b.until(protocol.Orders{Step: 5, Join: "h3"}, "h1 h2 h3(learner)(down)", "")
	stopThird := b.start(3)
	b.until(protocol.Orders{Step: 6, Join: "h3", Promote: true}, "h1 h2 h3", "")
	stopThird()
	b.until(protocol.Orders{Step: 7}, "h1 h2 h3(down)", "")
	b.until(protocol.Orders{Step: 8, Leave: "h2"}, "h1 h2 h3(down)", "would lack a majority")
	if MayStop(t.Context(), b.node(2), b.security) == nil {
		t.Error("h2 may stop while h3 is down")
	}

	t.Log("the dead member goes, and then the leader")
	b.until(protocol.Orders{Step: 9, Leave: "h3"}, "h1 h2", "")
	b.until(protocol.Orders{Step: 10, Leave: "h1"}, "h2", "")
	stopFirst()
	if err := MayStop(t.Context(), b.node(2), b.security); err != nil {
		t.Errorf("an only member may not stop: %v", err)
	}
}
