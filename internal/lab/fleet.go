package lab

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/installer/baresim"
	"github.com/muster/muster/internal/lab/process"
	"github.com/muster/muster/internal/lab/wire"
)

// Simulator makes a simulated host.
type Simulator func(name string, addresses []netip.Prefix) SimulatedHost

// SimulatedHost is a host whose agent runs in this process.
type SimulatedHost interface {
	// RunAgent runs the agent until ctx ends.
	RunAgent(ctx context.Context, settings AgentSettings) error
	PowerOff()
	// SetReachable decides whether the other hosts' programs reach this one's.
	SetReachable(bool)
	// Bare returns a machine with no system, which runs this host once Muster has installed it.
	Bare(baresim.Config) *baresim.Machine
}

// AgentSettings are what a simulated host's agent runs with.
type AgentSettings struct {
	Servers        []string
	Token, DataDir string
	Dial           func(ctx context.Context, network, address string) (net.Conn, error)
	Log            *slog.Logger
}

// fleet is a simulated lab's machines, inside its daemon. The servers are real ones, as plain processes.
type fleet struct {
	*Lab
	byName map[string]*fleetMachine
	// cables are the servers', by address.
	cables map[string]*wire.Cable
}

type fleetMachine struct {
	mu sync.Mutex
	State
	// cable carries the machine's connections; each boot of a host has its own.
	cable *wire.Cable
	// host is nil for a server, which has a process.
	host SimulatedHost
	// bare is set too for a host that Muster installs.
	bare    *fleetBare
	process process.Process
	stop    func()
}

func newFleet(lab *Lab, simulator Simulator) *fleet {
	f := &fleet{Lab: lab, byName: map[string]*fleetMachine{}, cables: map[string]*wire.Cable{}}
	for _, name := range lab.servers() {
		f.byName[name] = &fleetMachine{cable: wire.NewCable()}
		f.cables[lab.address(name).String()] = f.byName[name].cable
	}
	for number := 1; number <= lab.AllHosts(); number++ {
		name := lab.hostName(number)
		m := &fleetMachine{host: simulator(name, lab.Host(number).Addresses())}
		if f.byName[name] = m; lab.isBare(name) {
			m.bare = f.newBare(name, m.host)
		}
	}
	return f
}

func (f *fleet) state(name string) (State, error) {
	m := f.byName[name]
	m.mu.Lock()
	defer m.mu.Unlock()
	f.noticeExit(m)
	return m.State, nil
}

func (f *fleet) noticeExit(m *fleetMachine) {
	if m.host == nil && !m.process.Running() || m.bare != nil && !m.bare.IsOn() {
		m.State = State{}
	}
}

func (f *fleet) do(ctx context.Context, action Action, name string) error {
	m := f.byName[name]
	m.mu.Lock()
	defer m.mu.Unlock()
	f.noticeExit(m)
	switch {
	case action == Kill && !m.On, action == Start && m.On:
		return nil
	case action == Kill:
		return f.powerOff(ctx, m)
	case action == Start:
		if err := f.powerOn(name, m); err != nil {
			return err
		}
		m.On = true
	case !m.On:
		return f.errOff(name)
	case action == Pause, action == Resume:
		m.Paused = action == Pause
	default:
		m.Cut = action == Cut
	}
	// Goroutines cannot be frozen, so a paused host is one that nobody hears from.
	m.cable.SetUp(!m.Paused && !m.Cut)
	switch {
	case m.host != nil:
		m.host.SetReachable(!m.Paused && !m.Cut)
		return nil
	// Nothing comes between two processes on loopback, so a server is cut off from the others by stopping it.
	case m.Paused, m.Cut && len(f.servers()) > 1:
		return m.process.Signal(syscall.SIGSTOP)
	default:
		return m.process.Signal(syscall.SIGCONT)
	}
}

func (f *fleet) powerOff(ctx context.Context, m *fleetMachine) error {
	m.State = State{}
	m.cable.SetUp(false)
	if m.host == nil {
		return m.process.Kill(ctx)
	}
	m.host.SetReachable(false)
	m.stop()
	m.host.PowerOff()
	return nil
}

func (f *fleet) powerOn(name string, m *fleetMachine) (err error) {
	if m.host == nil {
		server, child := f.server(name), f.child(name, 0)
		child.Command = append([]string{server.program}, server.args...)
		for variable, value := range server.secrets {
			child.Variables = append(child.Variables, variable+"="+value)
		}
		m.process, err = child.Start()
		return err
	}
	token, err := os.ReadFile(f.data("run", "token"))
	if err != nil {
		return err
	}
	if m.cable != nil {
		m.cable.Reset()
	}
	if m.cable = wire.NewCable(); m.bare != nil {
		return m.bare.powerOn(m)
	}
	settings := AgentSettings{
		Servers: f.urls(f.managers()), Token: string(token), DataDir: string(f.disk(name)),
		Dial: f.dialer(m.cable), Log: slog.With("host", name),
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { keepAgent(ctx, m.host, settings) })
	m.stop = func() {
		cancel()
		running.Wait()
	}
	return nil
}

func (f *fleet) dialer(own *wire.Cable) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		path := wire.Path{own}
		if far := f.cables[address]; far != nil {
			path = append(path, far)
		}
		return path.Dial(ctx, network, address)
	}
}

// keepAgent does for a simulated host what its init would.
func keepAgent(ctx context.Context, host SimulatedHost, settings AgentSettings) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := host.RunAgent(ctx, settings); ctx.Err() == nil {
			settings.Log.Error("the agent ended", "error", err)
		}
	}, time.Second)
}
