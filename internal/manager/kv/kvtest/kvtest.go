// Package kvtest runs real servers of etcd and Consul for tests.
package kvtest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/release"
	"github.com/muster/muster/internal/testenv"
)

// The programs that `make tools` installs.
var (
	NewEtcd = filepath.Join(cmp.Or(os.Getenv("MUSTER_RELEASE"), release.DefaultDir), "etcd")
	OldEtcd = "/usr/local/lib/muster/stores/etcd"
	Consul  = "/usr/local/lib/muster/stores/consul"
)

// ClientPort is where every Server takes clients.
const ClientPort = 22379

// Server is one process of a store. It is killed when the test ends.
type Server struct {
	Host netip.Addr
	// Group, unless 0, is the group ID that the process runs with, by which a packet filter can tell its connections.
	Group uint32

	t    testing.TB
	args []string
	log  string
	cmd  *exec.Cmd
}

// Store is the servers of one store.
type Store struct {
	Scheme  string
	Servers []*Server
}

// Loopback returns addresses that no other test is likely to use.
func Loopback(count int) (hosts []netip.Addr) {
	b, c := 1+rand.N[byte](254), byte(rand.Uint32())
	for i := range count {
		hosts = append(hosts, netip.AddrFrom4([4]byte{127, b, c, byte(i + 1)}))
	}
	return hosts
}

// New prepares a store of one of the programs, with a server on each host. Later flags override the usual ones.
func New(t testing.TB, program string, hosts []netip.Addr, flags ...string) *Store {
	testenv.Need(t, program)
	store, arguments := &Store{Scheme: kv.Etcd}, etcdArguments
	if program == Consul {
		store.Scheme, arguments = kv.Consul, consulArguments
	}
	for _, host := range hosts {
		dir := t.TempDir()
		server := &Server{Host: host, t: t, log: filepath.Join(dir, "log")}
		server.args = append(append([]string{program}, arguments(host, hosts, filepath.Join(dir, "data"))...), flags...)
		store.Servers = append(store.Servers, server)
		t.Cleanup(func() {
			server.Kill()
			if log, _ := os.ReadFile(server.log); t.Failed() {
				t.Logf("the log of %s ends:\n%s", host, log[max(0, len(log)-1500):])
			}
		})
	}
	return store
}

func etcdArguments(host netip.Addr, all []netip.Addr, dir string) []string {
	url := func(host netip.Addr, port int) string { return fmt.Sprint("http://", host, ":", port) }
	var peers []string
	for _, peer := range all {
		peers = append(peers, peer.String()+"="+url(peer, ClientPort+1))
	}
	return []string{
		"--name", host.String(), "--data-dir", dir, "--initial-cluster", strings.Join(peers, ","),
		"--listen-client-urls", url(host, ClientPort), "--advertise-client-urls", url(host, ClientPort),
		"--listen-peer-urls", url(host, ClientPort+1), "--initial-advertise-peer-urls", url(host, ClientPort+1),
	}
}

func consulArguments(host netip.Addr, all []netip.Addr, dir string) []string {
	args := []string{
		"agent", "-server", "-node", strings.ReplaceAll(host.String(), ".", "-"), "-data-dir", dir, "-bind", host.String(), "-client", host.String(),
		"-bootstrap-expect", fmt.Sprint(len(all)), "-retry-interval", "1s", "-serf-wan-port=-1", "-dns-port=-1",
		"-hcl", fmt.Sprintf("ports={http=%d,server=%d,serf_lan=%d}", ClientPort, ClientPort+1, ClientPort+2),
		"-hcl", "disable_update_check=true", "-hcl", "performance={raft_multiplier=1}",
	}
	for _, peer := range all {
		if peer != host {
			args = append(args, "-retry-join", fmt.Sprint(peer, ":", ClientPort+2))
		}
	}
	return args
}

// Start starts every server, and does not wait for them.
func (s *Store) Start() *Store {
	for _, server := range s.Servers {
		server.Start()
	}
	return s
}

// Remote returns where the store is, in plain text and without credentials.
func (s *Store) Remote(prefix string) kv.Remote {
	remote := kv.Remote{Scheme: s.Scheme, Prefix: prefix}
	for _, server := range s.Servers {
		remote.Servers = append(remote.Servers, fmt.Sprint(server.Host, ":", ClientPort))
	}
	return remote
}

// Start starts the server on the data that it has.
func (s *Server) Start() {
	log, err := os.OpenFile(s.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		s.t.Fatal(err)
	}
	defer log.Close()
	s.cmd = exec.Command(s.args[0], s.args[1:]...)
	// Debian's etcd 3.4 wants to be told that another architecture is meant.
	s.cmd.Stdout, s.cmd.Stderr, s.cmd.Env = log, log, []string{"ETCD_UNSUPPORTED_ARCH=" + runtime.GOARCH}
	if s.Group != 0 {
		s.cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Gid: s.Group}}
	}
	if err := s.cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
}

// Kill ends the server without warning.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
		s.cmd = nil
	}
}

// Freeze stops the server and leaves its connections open.
func (s *Server) Freeze() { _ = s.cmd.Process.Signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (s *Server) Thaw() { _ = s.cmd.Process.Signal(syscall.SIGCONT) }
