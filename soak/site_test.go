//go:build linux

package soak

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/agent/hostos/simulated"
	"github.com/muster/muster/internal/installer/baresim"
	"github.com/muster/muster/internal/lab/wire"
	"github.com/muster/muster/internal/machine/bmcsim"
	"github.com/muster/muster/internal/manager/kv/kvtest"
	"github.com/muster/muster/internal/testenv"
	"github.com/muster/muster/soak/checker"
)

const (
	heartbeat = 400 * time.Millisecond
	// A site has the Releases v1.30.0 to v1.35.0.
	firstMinor, lastMinor = 31, 36
)

// stores has each store's program.
var stores = map[string]string{"embedded": "", "etcd": kvtest.NewEtcd, "consul": kvtest.Consul}

// site is a simulated lab that has a checker at its side. Managers and the store's members are processes.
type site struct {
	t        *testing.T
	judge    *checker.Checker
	patience time.Duration
	// logs is the directory with the trace and the logs.
	logs     string
	network  *network
	members  []*kvtest.Server
	managers []*managerServer
	world    *simulated.World
	machines []*machine
	// versions has the Release of each file, by its digest.
	versions map[string]string
	volumes  volumes
	isBare   bool
	hasFleet bool

	// fates is read by whichever manager commits next.
	fates      chan Fate
	written    chan struct{}
	lastWriter atomic.Pointer[managerServer]
}

func newSite(t *testing.T, store string, managers, hosts int) *site {
	s := &site{
		t: t, patience: patience, network: newNetwork(t, 2*managers), world: simulated.NewWorld(), versions: map[string]string{},
		fates: make(chan Fate), written: make(chan struct{}, 1), volumes: volumes{erasing: map[string]bool{}}, isBare: store == bareSite,
	}
	s.openTrace()
	var released string
	if storeOf(store) != store {
		store, released = storeOf(store), s.releasedProgram()
		s.judge.OnRelease()
	}
	var settings managerSettings
	if program := stores[store]; program != "" {
		var addresses []netip.Addr
		for _, p := range s.network.places[managers:] {
			addresses = append(addresses, p.address)
		}
		servers := kvtest.New(t, program, addresses)
		for i, server := range servers.Servers {
			server.Group = s.network.places[managers+i].group
		}
		remote := servers.Start().Remote("muster")
		s.members, settings.Scheme, settings.Servers, settings.Prefix = servers.Servers, remote.Scheme, remote.Servers, remote.Prefix
	}
	for i, p := range s.network.places[:managers] {
		settings.Name, settings.Address, settings.Dir = fmt.Sprint("m", i+1), p.address.String()+":7443", t.TempDir()
		if s.isBare {
			settings.Boot, settings.Program = netip.AddrPortFrom(p.address, bootPort), filepath.Join(t.TempDir(), "muster")
			if err := baresim.WriteProgram(settings.Program); err != nil {
				t.Fatal(err)
			}
		}
		s.managers = append(s.managers, &managerServer{managerSettings: settings, site: s, place: p, program: released})
		t.Cleanup(s.managers[i].Kill)
	}
	t.Cleanup(testenv.Background(s.followLog))
	s.startManagers(stores[store] == "")
	s.stock()
	if released == "" {
		s.addTenants()
	}
	if s.isBare {
		s.addBareHosts(hosts)
	} else {
		s.addHosts(hosts)
	}
	return s
}

func (s *site) startManagers(embedded bool) {
	first := s.managers[0]
	for _, m := range s.managers {
		if m != first {
			s.insist("a token is made", func(ctx context.Context) error {
				token, err := first.CreateManagerToken(ctx, metav1.Duration{})
				m.Join, m.Token = "https://"+first.Address, token.Token
				return err
			})
		}
		m.Start()
		s.insist(m.Name+" serves", func(ctx context.Context) (err error) {
			if m.Client, err = client.FromKubeconfig(filepath.Join(m.Dir, "admin.kubeconfig")); err == nil {
				_, err = m.Check(ctx)
			}
			return err
		})
	}
	if embedded {
		s.insist("every manager votes", func(ctx context.Context) error {
			members, err := first.StoreMembers(ctx)
			for _, member := range members {
				if !member.Votes {
					err = errors.New(member.Name + " does not")
				}
			}
			return err
		})
	}
}

type creator[T any] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
}

func create[T metav1.Object](s *site, resource creator[T], object T) {
	s.t.Helper()
	s.insist(object.GetName()+" is created", func(ctx context.Context) error {
		if _, err := resource.Create(ctx, object, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	})
}

func release(minor int) string { return fmt.Sprintf("v1.%d.0", minor) }

// stock adds the Releases, and Pools so small that what one cluster gives up soon goes to another.
func (s *site) stock() {
	first := s.managers[0]
	for minor := firstMinor; minor <= lastMinor; minor++ {
		added := &api.Release{ObjectMeta: metav1.ObjectMeta{Name: release(minor)}}
		for _, name := range api.RequiredPrograms() {
			content := name + " " + added.Name
			digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(content)))
			s.insist(content+" is stored", func(ctx context.Context) error { return first.PutFile(ctx, digest, strings.NewReader(content)) })
			s.versions[digest] = added.Name
			added.Spec.Files = append(added.Spec.Files, api.ReleaseFile{Name: name, Architecture: runtime.GOARCH, Digest: digest, Size: int64(len(content))})
		}
		create(s, first.Releases(), added)
	}
	for _, spec := range []api.PoolSpec{
		{Use: api.UsePods, Ranges: []string{"10.128.0.0/14"}},
		{Use: api.UseServices, Ranges: []string{"10.96.0.0/18"}},
		{Use: api.UseEndpoints, Ranges: []string{"192.168.0.201-192.168.0.206"}},
	} {
		create(s, first.Pools(), &api.Pool{ObjectMeta: metav1.ObjectMeta{Name: string(spec.Use)}, Spec: spec})
	}
}

func (s *site) addHosts(count int) {
	first, log := s.managers[0], s.logFile("agents.log")
	s.t.Cleanup(func() { _ = log.Close() })
	var config agent.Config
	s.insist("a token is made", func(ctx context.Context) error {
		token, err := first.CreateToken(ctx, api.TokenRequest{})
		config.Token = token.Token
		return err
	})
	for _, m := range s.managers {
		config.Servers = append(config.Servers, "https://"+m.Address)
	}
	create(s, first.Secrets("default"), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "bmc"}, Data: map[string][]byte{"username": []byte("soak"), "password": []byte("soak")},
	})
	for number := 1; number <= count; number++ {
		config.Name, config.DataDir = fmt.Sprintf("h%02d", number), s.t.TempDir()
		config.Log = slog.New(slog.NewTextHandler(log, nil)).With("host", config.Name)
		address := netip.MustParsePrefix(fmt.Sprintf("192.168.0.%d/24", number))
		m := &machine{Host: s.world.Host(config.Name, []netip.Prefix{address}), site: s, config: config, cable: wire.NewCable()}
		s.machines = append(s.machines, m)
		s.t.Cleanup(func() { m.kill(false) })
		m.boot()
		if number%2 == 0 {
			s.addBMC(m, bmcsim.Config{})
		}
	}
	s.await("the hosts are Available", func() []string {
		if hosts, err := first.Hosts().List(s.t.Context(), metav1.ListOptions{}); err != nil || len(hosts.Items) < count {
			return []string{fmt.Sprint("some have not joined: ", err)}
		}
		return s.judge.Unsettled()
	})
}

func (s *site) addBMC(m *machine, config bmcsim.Config) {
	config.Name, config.Username, config.Password, config.Power = m.config.Name, "soak", "soak", powerSwitch{m}
	bmc := bmcsim.New(config)
	server := httptest.NewUnstartedServer(bmc)
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug)
	server.StartTLS()
	s.t.Cleanup(func() {
		server.Close()
		bmc.Close()
	})
	s.insist(m.config.Name+" has a BMC", func(ctx context.Context) error {
		hosts := s.managers[0].Hosts()
		host, err := hosts.Get(ctx, m.config.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		host.Spec.BMC = &api.BMC{
			Address: "redfish://" + server.Listener.Addr().String() + bmcsim.SystemPath, Credentials: api.SecretRef{Namespace: "default", Name: "bmc"},
			TLS: api.BMCTLS{Fingerprint: fmt.Sprintf("sha256:%x", sha256.Sum256(server.Certificate().Raw))},
		}
		_, err = hosts.Update(ctx, host, metav1.UpdateOptions{})
		return err
	})
}

// openTrace keeps the trace and the logs only if the test fails.
func (s *site) openTrace() {
	var err error
	if s.logs, err = os.MkdirTemp(*traces, "muster-soak-"); err != nil {
		s.t.Fatal(err)
	}
	trace := s.logFile("trace")
	s.judge = checker.New(trace)
	s.t.Cleanup(func() {
		testenv.NoFaultsIn(s.t, s.logs)
		if _ = trace.Close(); s.t.Failed() {
			s.t.Log("the trace and the logs are in", s.logs)
		} else {
			_ = os.RemoveAll(s.logs)
		}
	})
}

// logFile returns nil, to which writes fail, if the file cannot be opened.
func (s *site) logFile(name string) *os.File {
	file, err := os.OpenFile(filepath.Join(s.logs, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		s.t.Error(err)
	}
	return file
}
