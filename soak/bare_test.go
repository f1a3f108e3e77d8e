//go:build linux

package soak

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/installer/baresim"
	"github.com/muster/muster/internal/lab/wire"
	"github.com/muster/muster/internal/machine/bmcsim"
	"github.com/muster/muster/internal/protocol"
)

const (
	// bareSite takes the place of a store's name: the embedded store, and hosts that all come blank.
	bareSite    = "bare"
	bootPort    = 7480
	bootTimeout = 20 * time.Second
)

// images begin with the site's default.
var images = []string{"first", "second", "third"}

// bare is the part of a machine that Muster installs.
type bare struct {
	*baresim.Machine
	// plugged is the cable of the present boot, and offSince when the last one ended.
	plugged  atomic.Pointer[wire.Cable]
	offSince atomic.Pointer[time.Time]
	// killed keeps the agent from being started, and stop ends the one that runs.
	killed atomic.Bool
	stop   atomic.Pointer[context.CancelFunc]
}

func (s *site) addBareHosts(count int) {
	first, log := s.managers[0], s.logFile("agents.log")
	s.t.Cleanup(func() { _ = log.Close() })
	for _, name := range images {
		s.insist("image "+name+" is added", func(ctx context.Context) error { return baresim.AddImage(ctx, first.Client, name, 64) })
	}
	create(s, first.SiteConfigs(), &api.SiteConfig{
		ObjectMeta: metav1.ObjectMeta{Name: api.SiteConfigName}, Spec: api.SiteConfigSpec{Provisioning: api.Provisioning{Image: images[0]}},
	})
	create(s, first.Secrets("default"), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "bmc"}, Data: map[string][]byte{"username": []byte("soak"), "password": []byte("soak")},
	})
	for number := 1; number <= count; number++ {
		name := fmt.Sprintf("h%02d", number)
		address := netip.MustParsePrefix(fmt.Sprintf("192.168.0.%d/24", number))
		m := &machine{Host: s.world.Host(name, []netip.Prefix{address}), site: s, config: agent.Config{Name: name}, cable: wire.NewCable()}
		m.makeBare(slog.New(slog.NewTextHandler(log, nil)).With("host", name))
		s.machines = append(s.machines, m)
		s.t.Cleanup(func() { m.kill(true) })
		s.judge.Bare(name, "system", "second")
		create(s, first.Hosts(), &api.Host{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.HostSpec{OS: api.HostOS{Disk: api.DiskHint{Serial: "system"}}}})
		s.addBMC(m, bmcsim.Config{Firmware: m.bare, MACs: []string{m.bare.MAC()}, Quirks: bmcsim.Quirks{NoMedia: number%6 != 0}})
		s.judge.Ordered(name)
		s.insist(name+" is ordered installed", func(ctx context.Context) error { return first.InstallHost(ctx, name, api.InstallRequest{}) })
	}
	s.await("the hosts are installed", func() []string {
		s.retryInstalls()
		return s.judge.Unsettled()
	})
}

func (m *machine) makeBare(log *slog.Logger) {
	name, judge := m.config.Name, m.site.judge
	var servers []string
	for _, server := range m.site.managers {
		servers = append(servers, server.Boot.String())
	}
	m.bare = &bare{}
	m.bare.offSince.Store(new(time.Now()))
	m.bare.Machine = baresim.New(baresim.Config{
		Host: m.Host, Disks: []baresim.Disk{baresim.NewDisk("system"), baresim.NewDisk("second")}, DataDir: m.site.t.TempDir(),
		BootServers: func() []string { return servers }, RunAgent: m.runInstalled, Poll: 200 * time.Millisecond, Log: log,
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			return wire.Path{m.bare.plugged.Load()}.Dial(ctx, network, address)
		},
		Observe: func(event baresim.Event) {
			switch event.Kind {
			case baresim.Written:
				judge.Written(name, event.Disk)
			case baresim.Erased:
				judge.DiskErased(name, event.Disk)
			case baresim.DataLost:
				judge.DataLost(name, event.Lost)
			case baresim.FirmwareBoot:
				judge.Note("%s boots", name)
			}
		},
	})
}

// runInstalled is an installed system's init. Its agent may be refused, as when its attempt has been given up.
func (m *machine) runInstalled(ctx context.Context, config agent.Config) {
	m.site.judge.Booted(config.Name, m.bare.Disks()[0].Image)
	for config.OS = m; ctx.Err() == nil; sleep(ctx, 100*time.Millisecond) {
		running, stop := context.WithCancel(ctx)
		if m.bare.stop.Store(&stop); !m.bare.killed.Load() {
			if err := agent.Run(running, config); running.Err() == nil {
				config.Log.Warn("the agent ended", "error", err)
				sleep(ctx, time.Second)
			}
		}
		stop()
	}
}

func (b *bare) kill(power bool) {
	if power {
		_ = b.PowerOff()
		b.offSince.Store(new(time.Now()))
		return
	}
	b.killed.Store(true)
	if stop := b.stop.Load(); stop != nil {
		(*stop)()
	}
}

// isBetweenBoots reports whether Muster may be about to switch the machine on itself.
func (m *machine) isBetweenBoots() bool {
	return m.bare != nil && !m.bare.IsOn() && time.Since(*m.bare.offSince.Load()) < bootTimeout/4
}

// retryInstalls gives each order that has failed again, as its message says.
func (s *site) retryInstalls() {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience/100)
	defer cancel()
	_ = visit{s.managers[0], ctx, ""}.retryInstalls()
}

func (v visit) retryInstalls() error {
	hosts, err := v.Hosts().List(v.ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, host := range hosts.Items {
		if installed := meta.FindStatusCondition(host.Status.Conditions, api.HostInstalled); installed != nil && installed.Reason == api.ReasonInstallFailed {
			v.site.judge.Ordered(host.Name)
			_ = v.InstallHost(v.ctx, host.Name, api.InstallRequest{Erase: host.Status.Claim == nil})
		}
	}
	return nil
}

func retryingLane(random *rand.Rand) step {
	return request(between(random, time.Second, 5*time.Second), "failed installs retried", "", "", random.IntN(3), visit.retryInstalls)
}

// installLane lies in wait for a host's next install, and more often for those that placement prefers.
func installLane(hosts int) lane {
	return func(random *rand.Rand) step {
		target := min(random.IntN(hosts), random.IntN(hosts))
		at := pick(random, protocol.StepChoosingDisk, protocol.StepErasing, protocol.StepWriting, protocol.StepConfiguring, protocol.StepEntering)
		cut := fault{"power cut while " + string(at), func(_ context.Context, s *site, target int) func() {
			s.machines[target].bare.CutPowerAt(at)
			return func() {}
		}}
		stubborn := fault{"disk fails to erase", func(_ context.Context, s *site, target int) func() {
			fails := func(does bool) {
				s.machines[target].bare.ChangeDisk("second", func(d *baresim.Disk) { d.FailsToErase = does })
			}
			fails(true)
			return func() { fails(false) }
		}}
		return pick(random, cut, cut, stubborn).step(between(random, 0, time.Second), fmt.Sprintf("h%02d", target+1), target, between(random, 0, 3*time.Second))
	}
}
