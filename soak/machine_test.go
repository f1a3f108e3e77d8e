//go:build linux

package soak

import (
	"context"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/agent/hostos/simulated"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/lab/wire"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
	"github.com/muster/muster/soak/checker"
)

// wipeTime leaves room for a fault in the middle of a wipe, and for a manager that does not wait for its end.
const wipeTime = 200 * time.Millisecond

// machine is a simulated host with a real agent. It tells the checker what the agent does to it.
type machine struct {
	*simulated.Host
	site   *site
	config agent.Config
	// bare is nil for a machine that came with its system.
	bare *bare

	mu    sync.Mutex
	on    bool
	cable *wire.Cable
	// cluster is the UID of the one whose plan the host took up last.
	cluster atomic.Value
	// stopAgent is nil while no agent runs.
	stopAgent func()
}

func (m *machine) Begin(node *protocol.Node) kubeconf.Host {
	m.site.judge.Took(m.config.Name, m.site.describe(node), m.site.world.Voters(node.ClusterUID))
	m.cluster.Store(node.ClusterUID)
	return m.Host.Begin(node)
}

func (m *machine) ClusterUID() string {
	uid, _ := m.cluster.Load().(string)
	return uid
}

func (s *site) describe(node *protocol.Node) checker.Plan {
	namespace, _, _ := strings.Cut(node.Cluster, "/")
	plan := checker.Plan{Claim: node.Claim, Cluster: node.ClusterUID, Namespace: namespace, Standby: node.Standby, Versions: map[string]string{}}
	if node.Standby {
		return plan
	}
	plan.Blocks, plan.RunsEtcd = node.Self.PodCIDRs, node.ControlPlane != nil && !node.ControlPlane.Etcd.Off
	plan.Ranges = append(append(plan.Ranges, node.Network.PodCIDRs...), node.Network.ServiceCIDRs...)
	if floating := node.Front.Address; floating.IsValid() {
		plan.Ranges = append(plan.Ranges, netip.PrefixFrom(floating, floating.BitLen()))
	}
	for _, own := range node.Announce.Addresses {
		plan.Ranges = append(plan.Ranges, netip.PrefixFrom(own.Address, own.Address.BitLen()))
	}
	for _, file := range node.Release.Files {
		if strings.HasPrefix(file.Name, "kube") && (node.Self.ServesAPI() || protocol.TierOf(file.Name) == protocol.TierNode) {
			plan.Versions[file.Name] = s.versions[file.Digest]
		}
	}
	return plan
}

func (m *machine) BeginWipe(node *protocol.Node) {
	m.site.judge.Wiping(m.config.Name, node.ClusterUID, node.Claim, m.site.world.Voters(node.ClusterUID))
}

func (m *machine) Wipe(ctx context.Context, node *protocol.Node) error {
	if !sleep(ctx, wipeTime) {
		return ctx.Err()
	}
	m.site.volumes.Lock()
	defer m.site.volumes.Unlock()
	had := m.Volumes()
	if err := m.Host.Wipe(ctx, node); err != nil {
		return err
	}
	m.site.judge.Erased(m.config.Name, had)
	m.site.judge.Wiped(m.config.Name)
	delete(m.site.volumes.erasing, m.config.Name)
	return nil
}

// boot switches the machine on if it is off, and starts the agent if none runs.
func (m *machine) boot() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.on || m.bare != nil && !m.bare.IsOn() {
		m.cable.Reset()
		m.on, m.cable = true, wire.NewCable()
		m.SetReachable(true)
	}
	if m.bare != nil {
		m.bare.plugged.Store(m.cable)
		m.bare.killed.Store(false)
		_ = m.bare.PowerOn()
		return
	}
	if m.stopAgent != nil {
		return
	}
	config := m.config
	config.OS, config.Dial = m, wire.Path{m.cable}.Dial
	m.stopAgent = testenv.Background(func(ctx context.Context) {
		if err := agent.Run(ctx, config); err != nil && ctx.Err() == nil {
			m.site.t.Errorf("the agent of %s stopped: %v", config.Name, err)
		}
	})
}

// kill ends the agent and, with power, the host's programs too.
func (m *machine) kill(power bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if power {
		m.cable.SetUp(false)
	}
	if m.stopAgent != nil {
		m.stopAgent()
		m.stopAgent = nil
	}
	if m.bare != nil {
		m.bare.kill(power)
	}
	if power {
		m.on = false
		m.PowerOff()
	}
}

// connect decides whether the agent reaches the managers, and whether the host's programs reach its peers.
func (m *machine) connect(managers, peers bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cable.SetUp(managers && m.on)
	m.SetReachable(peers)
}

// powerSwitch is a machine as its BMC sees it.
type powerSwitch struct{ machine *machine }

func (p powerSwitch) IsOn() bool {
	p.machine.mu.Lock()
	defer p.machine.mu.Unlock()
	return p.machine.on && (p.machine.bare == nil || p.machine.bare.IsOn())
}

func (p powerSwitch) PowerOn() error {
	p.machine.site.judge.Switched(p.machine.config.Name, true)
	p.machine.boot()
	return nil
}

func (p powerSwitch) PowerOff() error {
	p.machine.site.judge.Switched(p.machine.config.Name, false)
	p.machine.kill(true)
	return nil
}
