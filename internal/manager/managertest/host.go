package managertest

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/agent/hostos/simulated"
	"github.com/muster/muster/internal/testenv"
)

// Machine is a simulated host and its agent.
type Machine struct {
	*simulated.Host
	// Config is what the agent starts with next.
	Config agent.Config

	site *Site
	stop func()
}

// NewMachine returns a machine that is switched off and has never joined.
func (s *Site) NewMachine(name string) *Machine {
	host := s.World.Host(name, s.nextAddress())
	m := &Machine{Host: host, site: s, stop: func() {}, Config: agent.Config{
		Servers: []string{s.Address}, Token: s.Token, Name: name, DataDir: s.T.TempDir(), OS: host, Log: s.log(name),
	}}
	s.cleanUp(m.StopAgent)
	return m
}

func (s *Site) nextAddress() []netip.Prefix {
	s.hosts++
	return []netip.Prefix{netip.MustParsePrefix(fmt.Sprintf("192.168.%d.%d/16", s.hosts/200, s.hosts%200+1))}
}

// AddHosts starts machines named h1, h2 and so on, after any earlier ones, and waits until their agents are connected.
func (s *Site) AddHosts(count int) map[string]*Machine {
	s.T.Helper()
	machines := map[string]*Machine{}
	for range count {
		name := fmt.Sprintf("h%d", s.hosts+1)
		machines[name] = s.NewMachine(name)
		machines[name].Start()
	}
	for name := range machines {
		s.AwaitHost(name, "is connected", IsConnected)
	}
	return machines
}

// Start runs the machine's agent.
func (m *Machine) Start() {
	config := m.Config
	m.stop = testenv.Background(func(ctx context.Context) {
		if err := agent.Run(ctx, config); err != nil {
			m.site.T.Errorf("the agent of %s stopped: %v", config.Name, err)
		}
	})
}

// StopAgent leaves the machine's programs running.
func (m *Machine) StopAgent() { m.stop() }

// Kill cuts the machine's power.
func (m *Machine) Kill() {
	m.StopAgent()
	m.PowerOff()
}

// IsConnected is a condition for AwaitHost.
func IsConnected(host *api.Host) bool {
	return meta.IsStatusConditionTrue(host.Status.Conditions, api.HostConnected)
}

// AwaitHost waits until a Host meets a condition, and returns it.
func (s *Site) AwaitHost(name, what string, met func(*api.Host) bool) (host *api.Host) {
	s.T.Helper()
	s.Eventually(name+" "+what, func() (err error) {
		if host, err = s.Hosts().Get(s.T.Context(), strings.ToLower(name), metav1.GetOptions{}); err == nil && !met(host) {
			err = fmt.Errorf("its status is %+v, %+v", host.Status, host.Status.Progress)
		}
		return err
	})
	return host
}

// AwaitPhase waits until a Host is in a phase, and returns it.
func (s *Site) AwaitPhase(name string, phase api.HostPhase) *api.Host {
	s.T.Helper()
	return s.AwaitHost(name, "is "+string(phase), func(host *api.Host) bool { return host.Status.Phase == phase })
}
