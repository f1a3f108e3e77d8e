package managertest

import (
	"cmp"
	"fmt"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos/simulated"
	"github.com/muster/muster/internal/installer/baresim"
	"github.com/muster/muster/internal/machine/bmcsim"
	"github.com/muster/muster/internal/machine/netboot"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/testenv"
)

// Image is the one that a bare site installs by default.
const Image = "first"

// boots is how a site's managers answer boots.
type boots struct {
	timeout time.Duration
	mu      sync.Mutex
	servers []string
}

// NewBareSite is NewSite with managers that answer boots, and an Image. The package's TestMain must call testenv.Main.
// All of an install's deadlines follow from bootTimeout. With 0 none passes unless a test waits for it.
func NewBareSite(t testing.TB, bootTimeout time.Duration) *Site {
	if !testenv.Sealed() {
		testenv.Unable(t, "a boot server needs a network namespace of its own; run `make test`")
	}
	s := newSite(t, store.Format, &boots{timeout: cmp.Or(bootTimeout, 5*time.Minute)})
	s.AddImage(Image)
	config := &api.SiteConfig{ObjectMeta: metav1.ObjectMeta{Name: api.SiteConfigName}}
	config.Spec.Provisioning.Image = Image
	_, err := s.SiteConfigs().Create(t.Context(), config, metav1.CreateOptions{})
	s.Must(err)
	_, err = s.Secrets(metav1.NamespaceDefault).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "bmc"}, Data: map[string][]byte{"username": []byte("admin"), "password": []byte("secret")},
	}, metav1.CreateOptions{})
	s.Must(err)
	return s
}

var bootAddresses atomic.Uint32

// bootOptions gives each manager an address of its own, since TFTP's port is fixed.
func (s *Site) bootOptions() manager.BootOptions {
	if s.boots == nil {
		return manager.BootOptions{}
	}
	n := bootAddresses.Add(1)
	options := manager.BootOptions{
		Listen: netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 69, byte(n >> 8), byte(n)}), 7480),
		DHCP:   netboot.DHCPOff, Program: filepath.Join(s.T.TempDir(), "muster"), Timeout: s.boots.timeout,
	}
	s.Must(baresim.WriteProgram(options.Program))
	s.boots.mu.Lock()
	defer s.boots.mu.Unlock()
	s.boots.servers = append(s.boots.servers, options.Listen.String())
	return options
}

func (b *boots) addresses() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.servers
}

// AddImage adds an Image for bare machines. One named baresim.BrokenImage does not boot.
func (s *Site) AddImage(name string) {
	s.T.Helper()
	s.Must(baresim.AddImage(s.T.Context(), s.Client, name, 4))
}

// Bare is a simulated machine that is off, and has no system until Muster installs one.
type Bare struct {
	*baresim.Machine
	// Host is what its system runs on.
	Host *simulated.Host
	Name string

	site *Site
}

// NewBare returns a machine that the site knows nothing of. Without disks it has one that is blank.
func (s *Site) NewBare(name string, disks ...baresim.Disk) *Bare {
	return s.newBare(name, s.World.Host(name, s.nextAddress()), disks)
}

// Twin returns another machine with the same MAC, and a blank disk.
func (b *Bare) Twin() *Bare {
	return b.site.newBare(b.Name, b.site.World.Host(b.Name, b.site.nextAddress()), nil)
}

func (s *Site) newBare(name string, host *simulated.Host, disks []baresim.Disk) *Bare {
	b := &Bare{Host: host, Name: name, site: s, Machine: baresim.New(baresim.Config{
		Host: host, Disks: disks, DataDir: s.T.TempDir(), BootServers: s.boots.addresses, Poll: 50 * time.Millisecond, Log: s.log(name),
	})}
	s.cleanUp(func() { _ = b.PowerOff() })
	return b
}

// ServeBMC starts a BMC for the machine, and returns what a Host's spec says of it. With Quirks.NoMedia the machine boots from the network.
func (b *Bare) ServeBMC(quirks bmcsim.Quirks) *api.BMC {
	emulator := bmcsim.New(bmcsim.Config{Name: b.Name, Username: "admin", Password: "secret", Power: b, Firmware: b, MACs: []string{b.MAC()}, Quirks: quirks})
	server := httptest.NewServer(emulator)
	b.site.cleanUp(func() {
		server.Close()
		emulator.Close()
	})
	return &api.BMC{Address: "redfish+" + server.URL, Credentials: api.SecretRef{Namespace: metav1.NamespaceDefault, Name: "bmc"}}
}

// Apply creates the machine's Host.
func (b *Bare) Apply(spec api.HostSpec) {
	b.site.T.Helper()
	_, err := b.site.Hosts().Create(b.site.T.Context(), &api.Host{ObjectMeta: metav1.ObjectMeta{Name: b.Name}, Spec: spec}, metav1.CreateOptions{})
	b.site.Must(err)
}

// AddBare is NewBare with a Host, whose BMC boots it from the network. The first disk is for the system.
func (s *Site) AddBare(name string, disks ...baresim.Disk) *Bare {
	s.T.Helper()
	b := s.NewBare(name, disks...)
	b.Apply(api.HostSpec{BMC: b.ServeBMC(bmcsim.Quirks{NoMedia: true}), OS: api.HostOS{Disk: api.DiskHint{Serial: b.Disks()[0].Serial}}})
	return b
}

// AddInstalled installs bare machines named b1, b2 and so on, after any earlier hosts, and waits until they are Available.
func (s *Site) AddInstalled(count int) map[string]*Bare {
	s.T.Helper()
	machines := map[string]*Bare{}
	for range count {
		name := fmt.Sprintf("b%d", s.hosts+1)
		machines[name] = s.AddBare(name)
		s.Must(s.InstallHost(s.T.Context(), name, api.InstallRequest{}))
	}
	for name := range machines {
		s.AwaitHost(name, "is installed", func(host *api.Host) bool { return host.Status.OS != nil && host.Status.Phase == api.HostAvailable })
	}
	return machines
}
