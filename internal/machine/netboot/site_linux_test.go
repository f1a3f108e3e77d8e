package netboot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) {
	if os.Getpid() == 1 && os.Args[0] == "/init" {
		actAsInit()
	}
	testenv.Main(m)
}

const (
	dueMAC      = "52:54:00:00:00:01"
	strangerMAC = "52:54:00:00:00:99"
	token       = "a-secret-token"
	managerURL  = "http://10.9.0.2:7480/"
)

var manager = netip.MustParseAddrPort("10.9.0.2:7480")

// source has Boots by MAC or by token.
type source struct {
	files   []api.InstallerFile
	content map[string][]byte
	boots   sync.Map
	// failOnce and asked are by digest.
	failOnce sync.Map
	asked    map[string]*atomic.Int64
	open     atomic.Int64
}

func (s *source) ByMAC(mac string) *Boot {
	found, _ := s.boots.Load(mac)
	if decide, ok := found.(func() *Boot); ok {
		return decide()
	}
	boot, _ := found.(*Boot)
	return boot
}

func (s *source) ByToken(token string) *Boot         { return s.ByMAC("token " + token) }
func (s *source) Loaders(string) []api.InstallerFile { return s.files }

func (s *source) Open(_ context.Context, digest string) (io.ReadSeekCloser, error) {
	data, ok := s.content[digest]
	if _, fail := s.failOnce.LoadAndDelete(digest); fail || !ok {
		return nil, fmt.Errorf("no manager has %s", digest)
	}
	s.asked[digest].Add(1)
	s.open.Add(1)
	return sourceFile{bytes.NewReader(data), s}, nil
}

type sourceFile struct {
	io.ReadSeeker
	source *source
}

func (f sourceFile) Close() error {
	f.source.open.Add(-1)
	return nil
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// site is a switch, lan, in the test's own namespace, where the managers are too.
type site struct {
	*testing.T
	source  *source
	log     *testenv.Log
	program string
	cache   string
	file    func(name string) []byte
	links   int
}

// madeUp has lengths that are no multiples of four, and a kernel that counts as large.
func madeUp(name string) []byte {
	if name == api.InstallerKernel {
		return bytes.Repeat([]byte("kernel."), largeTransfer/6)
	}
	return bytes.Repeat([]byte(name+"\n"), 1001)[1:]
}

func newSite(t *testing.T) *site {
	if runtime.GOARCH != "amd64" {
		t.Skip("the machines in these tests are x86-64")
	}
	return newSiteWith(t, testenv.Tool(t, "true"), madeUp)
}

func newSiteWith(t *testing.T, program string, file func(name string) []byte) *site {
	testenv.NeedRoot(t)
	testenv.Need(t, "ip")
	s := &site{T: t, source: &source{content: map[string][]byte{}, asked: map[string]*atomic.Int64{}}, log: testenv.NewLog(t), program: program, cache: t.TempDir(), file: file}
	for _, name := range []string{api.InstallerKernel, api.InstallerInitramfs, api.InstallerShim, api.InstallerGRUBNet, api.InstallerGRUBCD, api.InstallerIPXE} {
		data := file(name)
		digest := digestOf(data)
		s.source.content[digest], s.source.asked[digest] = data, &atomic.Int64{}
		s.source.files = append(s.source.files, api.InstallerFile{Name: name, Digest: digest, Size: int64(len(data))})
	}
	s.addSwitch("lan", "10.9.0.2/24")
	return s
}

func (s *site) sh(format string, args ...any) string {
	s.Helper()
	out, err := exec.Command("sh", "-ec", fmt.Sprintf(format, args...)).CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v\n%s", fmt.Sprintf(format, args...), err, out)
	}
	return string(out)
}

// addSwitch gives the managers' machine no address on it if address is empty.
func (s *site) addSwitch(name, address string) {
	s.links++
	s.sh("ip link add %[1]s address 02:00:00:00:00:%02[2]x up type bridge", name, s.links)
	s.Cleanup(func() { s.sh("ip link del %s", name) })
	if address != "" {
		s.sh("ip address add %s dev %s", address, name)
	}
}

// plug gives a namespace a card that is named for its switch. Either address may be empty.
func (s *site) plug(n *testenv.Namespace, bridge, mac, address string) *testenv.Namespace {
	s.links++
	port := fmt.Sprint("port", s.links)
	s.sh("ip link add %s type veth peer name %s netns %s", port, bridge, n.Path())
	s.Cleanup(func() { s.sh("ip link del %s", port) })
	if mac != "" {
		n.Sh("ip link set %s address %s", bridge, mac)
	}
	if address != "" {
		n.Sh("ip address add %s dev %s", address, bridge)
	}
	n.Sh("echo 0 | tee /proc/sys/net/ipv4/conf/*/rp_filter; ip link set %s up", bridge)
	s.sh("ip link set %s master %s up", port, bridge)
	testenv.Until(s, port+" forwards", func() bool { return strings.Contains(s.sh("ip -d link show %s", port), "state forwarding") })
	return n
}

func (s *site) machine(bridge, mac, address string) *testenv.Namespace {
	return s.plug(testenv.NewNamespace(s, "a machine on "+bridge), bridge, mac, address)
}

// addRouter puts the switch far, with 10.9.1.0/24, behind a router.
func (s *site) addRouter() *testenv.Namespace {
	s.addSwitch("far", "")
	router := s.plug(s.machine("lan", "", "10.9.0.1/24"), "far", "", "10.9.1.1/24")
	router.Sh("echo 1 >/proc/sys/net/ipv4/ip_forward")
	s.sh("ip route add 10.9.1.0/24 via 10.9.0.1")
	return router
}

// dnsmasq runs the site's own DHCP server, or a relay.
func (s *site) dnsmasq(n *testenv.Namespace, config ...string) (stop func()) {
	path := filepath.Join(s.TempDir(), "dnsmasq.conf")
	s.check(os.WriteFile(path, []byte(strings.Join(append(config, "port=0", "no-ping", "leasefile-ro", ""), "\n")), 0o600))
	log := testenv.NewLog(s)
	cmd := exec.Command(testenv.Tool(s, "dnsmasq"), "--no-daemon", "--conf-file="+path)
	cmd.Stderr = io.MultiWriter(log, s.Output())
	n.Must(cmd.Start)
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	s.Cleanup(stop)
	log.Await("dnsmasq-dhcp: DHCP")
	return stop
}

func (s *site) config(listen netip.AddrPort, mode DHCPMode) Config {
	return Config{Listen: listen, DHCP: mode, Source: s.source, Program: s.program, CacheDir: s.cache, Log: s.log.Logger}
}

func (s *site) serve(mode DHCPMode) { s.serveWith(s.config(manager, mode), func(*Server) {}) }

func (s *site) serveWith(config Config, adjust func(*Server)) (stop func()) {
	server, err := Listen(config)
	s.check(err)
	adjust(server)
	stop = testenv.Background(func(ctx context.Context) {
		if err := server.Serve(ctx); err != nil {
			s.Error(err)
		}
	})
	s.Cleanup(stop)
	return stop
}

// makeDue takes a MAC, or "token " and a token.
func (s *site) makeDue(key string, changes ...func(*Boot)) *Boot {
	boot := &Boot{
		Host: "node-1", Architecture: "amd64", Files: s.source.files, ConfigFile: "/muster.json", Config: fmt.Appendf(nil, `{"for":%q}`, key),
		Address: netip.MustParsePrefix("10.9.0.50/24"),
	}
	for _, change := range changes {
		change(boot)
	}
	s.source.boots.Store(key, boot)
	return boot
}

func behindTheRouter(boot *Boot) {
	boot.Address, boot.Gateway = netip.MustParsePrefix("10.9.1.50/24"), netip.MustParseAddr("10.9.1.1")
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}
