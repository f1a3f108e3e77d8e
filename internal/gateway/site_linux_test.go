package gateway

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/gateway/tenant"
	"github.com/muster/muster/internal/network/podnet"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

// configVariable makes the test program a gateway, so that tests can stop and kill one.
const configVariable = "MUSTER_TEST_GATEWAY"

func TestMain(m *testing.M) {
	path := os.Getenv(configVariable)
	if path == "" {
		testenv.Main(m)
	}
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	if err := Run(ctx, path, slog.Default()); err != nil {
		log.Fatal(err)
	}
}

// addressing is how a site numbers things in one IP family. Segment 1 is the cluster's, and segment 2 outside the site.
type addressing struct {
	name, host, pod string
	hostBits        int
	pods            netip.Prefix
	blockBits       int
}

var (
	ipv4 = addressing{"IPv4", "10.77.%d.%d", "10.244.%d.2", 24, netip.MustParsePrefix("10.244.0.0/16"), 24}
	ipv6 = addressing{"IPv6", "fd77:%d::%d", "fd44:0:0:%d::2", 64, netip.MustParsePrefix("fd44::/48"), 64}
)

func inBothFamilies(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	for _, family := range []addressing{ipv4, ipv6} {
		t.Run(family.name, func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, family))
		})
	}
}

func (a addressing) address(segment, number int) netip.Addr {
	return netip.MustParseAddr(fmt.Sprintf(a.host, segment, number))
}

// site has one cluster whose API is down for its gateways: they know its Services from their state files.
type site struct {
	addressing
	t               testing.TB
	router          *machine
	client, outside *machine
	machines        int

	ca       pki.Pair
	peers    []protocol.Peer
	front    protocol.Front
	cluster  tenant.State
	gateways []*host
}

const apiPort = 6443

func newSite(t testing.TB, family addressing) *site {
	testenv.NeedRoot(t)
	testenv.Need(t, "nft", "ip")
	s := &site{addressing: family, t: t, router: newMachine(t, "router"), ca: pki.NewAuthority("test", time.Now())}
	s.router.Sh(`cd /proc/sys/net; echo 1 >ipv4/ip_forward; echo 1 >ipv6/conf/all/forwarding
		echo 0 >bridge/bridge-nf-call-iptables; echo 0 >bridge/bridge-nf-call-ip6tables`)
	for segment := 1; segment <= 2; segment++ {
		s.router.Sh("ip link add s%[1]d up address 02:00:00:00:00:0%[1]d type bridge mcast_snooping 0; ip addr add %[2]s/%[3]d dev s%[1]d", segment, s.address(segment, 1), s.hostBits)
	}
	s.client, s.outside = s.plug("client", 1), s.plug("outside", 2)
	s.front = protocol.Front{
		Address: s.address(1, 200), Key: []byte("the cluster's key"), APIScope: api.ScopePublic,
		SiteRanges: []netip.Prefix{netip.PrefixFrom(s.client.address, s.client.address.BitLen())},
	}
	return s
}

func (s *site) plug(name string, segment int) *machine {
	s.machines++
	m := newMachine(s.t, name)
	m.address = s.address(segment, 10+s.machines)
	s.router.Sh("ip link add name %s-port up master s%d type veth peer name eth0 netns %s", name, segment, m.Path())
	m.Sh("ip link set eth0 up; ip addr add %s/%d dev eth0; ip route add default via %s", m.address, s.hostBits, s.address(segment, 1))
	return m
}

func (s *site) at(port uint16) netip.AddrPort { return netip.AddrPortFrom(s.front.Address, port) }

// host is one of the cluster's.
type host struct {
	*machine
	site *site
	peer protocol.Peer
	// pod is on a node's loopback.
	pod netip.Addr
	// unready is what a control-plane host's API server says.
	unready atomic.Bool
	dir     string
	process *exec.Cmd
}

func (s *site) host(name, group string) *host {
	h := &host{machine: s.plug(name, 1), site: s, dir: s.t.TempDir()}
	h.peer = protocol.Peer{Name: name, Group: group, Addresses: []netip.Prefix{netip.PrefixFrom(h.address, s.hostBits)}}
	if !h.peer.IsGateway() {
		h.pod = netip.MustParseAddr(fmt.Sprintf(s.pod, s.machines))
		h.peer.PodCIDRs = []netip.Prefix{netip.PrefixFrom(h.pod, s.blockBits).Masked()}
		h.Sh("ip addr add %s dev lo", h.pod)
	}
	s.peers = append(s.peers, h.peer)
	return h
}

func (s *site) controlPlane(name string) *host {
	h := s.host(name, api.ControlPlaneGroup)
	certificate := s.issue(h.address)
	pair, err := tls.X509KeyPair([]byte(certificate.Certificate), []byte(certificate.Key))
	if err != nil {
		s.t.Fatal(err)
	}
	server := &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/readyz" && h.unready.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_, _ = io.WriteString(w, name)
	})}
	listener := tls.NewListener(h.listen(apiPort), &tls.Config{Certificates: []tls.Certificate{pair}})
	go func() { _ = server.Serve(listener) }()
	return h
}

func (s *site) issue(address netip.Addr) pki.Pair {
	ca, _ := s.ca.Authority()
	pair, err := ca.Issue(pki.Profile{Name: "test", Client: true, Serves: []string{address.String(), s.front.Address.String()}, Lifetime: time.Hour}, time.Now())
	if err != nil {
		s.t.Fatal(err)
	}
	return pair
}

// gateway adds a candidate, which runs after the next apply.
func (s *site) gateway(name string) *host {
	h := s.host(name, api.GatewaysGroup)
	s.gateways, s.front.Candidates = append(s.gateways, h), append(s.front.Candidates, protocol.Candidate{Name: name})
	return h
}

// service adds a Service whose ports "tcp" and "udp" lead to port 8080 of these nodes' pods.
func (s *site) service(name string, nodes ...*host) *tenant.Service {
	var endpoints []tenant.Endpoint
	for _, node := range nodes {
		endpoints = append(endpoints, tenant.Endpoint{Address: netip.AddrPortFrom(node.pod, 8080), Node: node.name})
	}
	s.cluster.Services = append(s.cluster.Services, tenant.Service{Name: name, Ports: []tenant.Port{
		{Name: "TCP", Protocol: api.TCP, Endpoints: endpoints}, {Name: "UDP", Protocol: api.UDP, Endpoints: endpoints},
	}})
	return &s.cluster.Services[len(s.cluster.Services)-1]
}

// publish leads a port to a Service over TCP and UDP, in place of whatever it led to. With no Service it goes.
func (s *site) publish(port uint16, scope api.Scope, service string) {
	s.front.Published = slices.DeleteFunc(s.front.Published, func(p protocol.PublishedPort) bool { return p.Number == port })
	for _, transport := range []api.Protocol{api.TCP, api.UDP} {
		if service != "" {
			s.front.Published = append(s.front.Published, protocol.PublishedPort{
				Port: protocol.Port{Number: port, Protocol: transport}, Scope: scope, Service: service, ServicePort: string(transport),
			})
		}
	}
}

// apply does what the gateways' agents would, and waits until all are ready.
func (s *site) apply() {
	s.t.Helper()
	for _, h := range s.gateways {
		h.configure()
		if h.process == nil {
			h.run()
		}
	}
	for _, h := range s.gateways {
		testenv.Eventually(s.t, h.name+" is ready", h.probe)
	}
}

func (h *host) configPath() string { return filepath.Join(h.dir, "gateway.json") }

func (h *host) plan() *protocol.Node {
	s := h.site
	return &protocol.Node{
		Self: h.peer, Peers: s.peers, Front: &s.front, Authority: s.ca.Certificate,
		Network: protocol.Network{PodCIDRs: []netip.Prefix{s.pods}, APIPort: apiPort},
	}
}

func (h *host) config() Config {
	return ConfigFor(h.plan(), filepath.Join(h.dir, "kubeconfig"), filepath.Join(h.dir, "state.json"))
}

func (h *host) configure() {
	h.t.Helper()
	h.Must(func() error { return podnet.Apply(h.plan(), "") })
	h.Must(func() error { return h.config().Write(h.configPath()) })
}

func (h *host) run() {
	h.t.Helper()
	kubeconfig, _ := pki.Kubeconfig("down", fmt.Sprintf("https://127.0.0.1:%d", protocol.LocalAPIPort), h.site.ca.Certificate, h.site.issue(h.address))
	h.Must(func() error { return os.WriteFile(h.config().Kubeconfig, kubeconfig, 0o600) })
	h.Must(func() error { return h.site.cluster.Save(h.config().StateFile) })
	cmd := exec.Command("/proc/self/exe")
	cmd.Env = append(os.Environ(), configVariable+"="+h.configPath())
	h.process = h.start(cmd)
}

func (h *host) probe() error {
	conn, err := h.dial("tcp", netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), protocol.GatewayHealthPort), time.Minute)
	if err != nil {
		return err
	}
	defer conn.Close()
	return h.config().probe(h.t.Context(), over(conn, nil))
}

func (h *host) signal(signal syscall.Signal) { _ = h.process.Process.Signal(signal) }

// cut parts a host from its switch as a dead cable beyond the first hop would: its own link stays up.
func (h *host) cut()  { h.site.router.Sh("ip link set %s-port nomaster arp off", h.name) }
func (h *host) heal() { h.site.router.Sh("ip link set %s-port master s1 arp on", h.name) }

func (h *host) hasAddress() bool {
	return strings.Contains(h.Sh("ip -o addr show dev eth0"), " "+h.site.front.Address.String()+"/")
}

// holder waits until exactly one gateway has the floating address and it is none of these.
func (s *site) holder(not ...*host) (holder *host) {
	s.t.Helper()
	testenv.Eventually(s.t, "the address has one holder", func() error {
		holders := slices.DeleteFunc(slices.Clone(s.gateways), func(h *host) bool { return !h.hasAddress() })
		if len(holders) != 1 {
			return fmt.Errorf("it has %d", len(holders))
		}
		if holder = holders[0]; slices.Contains(not, holder) {
			return fmt.Errorf("%s still has it", holder.name)
		}
		return nil
	})
	return holder
}
