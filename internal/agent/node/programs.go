package node

import (
	"context"
	"net/netip"
	"strconv"
	"time"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/gateway"
	"github.com/muster/muster/internal/gateway/announcer"
	"github.com/muster/muster/internal/gateway/balancer"
	"github.com/muster/muster/internal/gateway/jump"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/network/dns"
	"github.com/muster/muster/internal/network/netpolicy"
	"github.com/muster/muster/internal/protocol"
)

// program is all that the agent knows of one program.
type program struct {
	// name is also that of its file in a Release, and of its log.
	name string
	// own programs are Muster's binary under another name.
	own bool
	// on picks the hosts that run it; by default all. On any other it is stopped.
	on func(*protocol.Node) bool
	// reads are the parts of the plan that it needs besides the settings.
	reads parts
	// command has its flags and files. A change to those restarts it.
	command func(kubeconf.Config) kubeconf.Program
	// formerly is the command of an earlier agent, whose process may stay.
	formerly func(kubeconf.Config) kubeconf.Program
	// follows is the content of conf/NAME.json, a file that it follows while it runs.
	follows func(kubeconf.Config) hostos.Configuration
	// after names the programs and duties that it would otherwise crash on, or back off from for long.
	after []string
	// health is the question to ask it. mend, if set, sees each answer, and may restart a program that would not recover.
	health func(kubeconf.Config) hostos.Probe
	mend   func(ctx context.Context, t *task, answer error) error
	// beforeRestart may hold up a restart for a change. beforeStart runs while the program does not, and holds nothing up.
	beforeRestart step
	beforeStart   func(*task) error
	// hasContainers is set if its children outlive it. shutdownDelay is how long it may hold up the host's shutdown.
	hasContainers bool
	shutdownDelay func(kubeconf.Config) time.Duration
	// takesLeave is set if even a wipe must let it stop, since others would go on believing what it has told them.
	takesLeave bool
	// mayStart keeps the program from being started while it fails.
	mayStart step
	// undo removes what it leaves in the kernel or beside the node's directory once it has stopped for good, and wipe are its paths outside the node's directory.
	undo func(hostos.OS, kubeconf.Host) error
	wipe []string
}

const policySocket = kubeconf.RunDir + "/netpolicy.sock"

// programs are in the order in which their steps are reported. They are stopped and killed from the last to the first, by systemd too.
var programs = []*program{
	{
		name: "etcd", on: runsEtcd, reads: etcdMembership | planePeers, command: kubeconf.Config.Etcd,
		after: []string{restoring, settingUpNetwork, protocol.StepCheckingEtcdData, awaitingFirstEtcd}, health: at(kubeconf.EtcdHealthURL), beforeRestart: prepareEtcdStop,
		mayStart: mayStartEtcd, mend: markEtcdData, undo: unmarkEtcdData,
		beforeStart: func(t *task) error {
			return t.os.DiscardUnfinishedEtcd(t.config.EtcdData(t.config.Node.ControlPlane.Etcd.Data))
		},
	},
	{
		name: "kube-apiserver", on: servesAPI, command: kubeconf.Config.APIServer, after: []string{"etcd"},
		health: func(c kubeconf.Config) hostos.Probe { return hostos.Probe{URL: c.APIServerHealthURL()} }, mend: restartStuckAPI,
	},
	{
		name: "containerd", on: isNode, command: kubeconf.Config.Containerd, health: at("unix://" + kubeconf.ContainerdSocket),
		hasContainers: true, wipe: []string{kubeconf.ContainerdState},
	},
	{
		name: "balancer", own: true, follows: balancerConfig, health: at("tcp://" + kubeconf.LocalAPI.String()),
		command: func(c kubeconf.Config) kubeconf.Program { return own("balancer", "--config", c.Conf("balancer.json")) },
	},
	{
		name: "kube-controller-manager", on: servesAPI, command: kubeconf.Config.ControllerManager,
		after: []string{"kube-apiserver", awaitingAPI}, health: at(kubeconf.ControllerManagerHealthURL),
	},
	{
		name: "kube-scheduler", on: servesAPI, command: kubeconf.Config.Scheduler,
		after: []string{"kube-apiserver", awaitingAPI}, health: at(kubeconf.SchedulerHealthURL),
	},
	{
		name: "kubelet", on: isNode, command: kubeconf.Config.Kubelet, after: []string{settingUpNetwork, "containerd", importingImages, awaitingNode},
		health: at(kubeconf.KubeletHealthURL), mend: restartRenewedKubelet, shutdownDelay: kubeconf.Config.ShutdownGrace,
		wipe: []string{kubeconf.KubeletDir, "/var/log/pods", "/var/log/containers"},
	},
	{
		name: "kube-proxy", on: func(n *protocol.Node) bool { return isNode(n) && !n.Network.OwnProxy }, command: kubeconf.Config.Proxy,
		after: []string{awaitingNode}, health: at(kubeconf.ProxyHealthURL), mend: restartFlushedProxy,
		beforeStart: func(t *task) error { return t.os.DropEmptiedProxyChains() },
	},
	{
		name: "dns", own: true, on: isNode, command: dnsCommand, after: []string{settingUpNetwork, awaitingNode},
		formerly: func(c kubeconf.Config) kubeconf.Program {
			command := dnsCommand(c)
			command.Args = append(command.Args, "--policy-node", c.Node.Self.Name)
			return command
		},
		health: func(c kubeconf.Config) hostos.Probe {
			return hostos.Probe{Ask: func(ctx context.Context) error { return dns.Probe(ctx, c.Node.Network.DNSAddress()) }}
		},
	},
	{
		name: "netpolicy", own: true, on: func(n *protocol.Node) bool { return isNode(n) && !n.Network.OwnCNI }, after: []string{awaitingNode},
		command: func(c kubeconf.Config) kubeconf.Program {
			return own("netpolicy", "--node", c.Node.Self.Name, "--kubeconfig", c.Kubeconfig(protocol.DNS), "--socket", policySocket)
		},
		health: func(kubeconf.Config) hostos.Probe {
			return hostos.Probe{Ask: func(ctx context.Context) error { return netpolicy.Probe(ctx, policySocket) }}
		},
	},
	{
		name: "gateway", own: true, on: forwards, reads: peers | front, after: []string{settingUpNetwork, awaitingNode},
		command: func(c kubeconf.Config) kubeconf.Program { return own("gateway", "--config", c.Conf("gateway.json")) },
		follows: func(c kubeconf.Config) hostos.Configuration { return gatewayConfig(c) },
		health:  func(c kubeconf.Config) hostos.Probe { return hostos.Probe{Ask: gatewayConfig(c).Probe} }, mend: restartHung,
		undo: func(os hostos.OS, host kubeconf.Host) error {
			if err := os.RemoveGateway(host.Conf("gateway.json")); err != nil {
				return err
			}
			return os.Erase(host.Conf("gateway-state.json"))
		},
	},
	{
		name: "announcer", own: true, on: announces, reads: peers | front | announce, after: []string{settingUpNetwork, awaitingNode}, takesLeave: true,
		command: func(c kubeconf.Config) kubeconf.Program {
			return own("announcer", "--config", c.Conf("announcer.json"))
		},
		follows: func(c kubeconf.Config) hostos.Configuration { return announcerConfig(c) },
		health:  func(c kubeconf.Config) hostos.Probe { return hostos.Probe{Ask: announcerConfig(c).Probe} }, mend: restartHung,
		undo: func(os hostos.OS, host kubeconf.Host) error {
			if err := os.RemoveAnnouncer(host.Conf("announcer.json")); err != nil {
				return err
			}
			return os.Erase(host.Conf("announcer-state.json"))
		},
	},
	{
		// It waits for no other program, since it is needed most when the cluster is broken.
		name: "jump", own: true, on: func(n *protocol.Node) bool { return forwards(n) && n.Front.Jump != nil },
		follows: jumpConfig, health: at("tcp://127.0.0.1" + jumpPort),
		command: func(c kubeconf.Config) kubeconf.Program {
			return own("jump", "--listen", jumpPort, "--config", c.Conf("jump.json"), "--agent-dir", c.AgentDir())
		},
	},
}

// ProgramNames returns the name of every program that an agent may supervise.
func ProgramNames() (names []string) {
	for _, p := range programs {
		names = append(names, p.name)
	}
	return names
}

var jumpPort = ":" + strconv.Itoa(protocol.JumpPort)

func at(url string) func(kubeconf.Config) hostos.Probe {
	return func(kubeconf.Config) hostos.Probe { return hostos.Probe{URL: url} }
}

func own(name string, args ...string) kubeconf.Program {
	return kubeconf.Program{Name: name, Args: append([]string{"program", name}, args...)}
}

func dnsCommand(c kubeconf.Config) kubeconf.Program {
	return own("dns", "--listen", c.Node.Network.DNSAddress().String(), "--kubeconfig", c.Kubeconfig(protocol.DNS))
}

func balancerConfig(c kubeconf.Config) hostos.Configuration {
	config := balancer.Config{Listen: kubeconf.LocalAPI.String(), CAFile: c.CA(), RenewalsFile: c.Renewals()}
	for _, peer := range c.Node.Peers {
		if !peer.ServesAPI() {
			continue
		}
		backend := netip.AddrPortFrom(peer.Address(), c.Node.Network.APIPort).String()
		config.Backends = append(config.Backends, backend)
		if peer.Name == c.Node.Self.Name {
			config.Prefer = backend
		}
	}
	return config
}

func gatewayConfig(c kubeconf.Config) gateway.Config {
	return gateway.ConfigFor(c.Node, c.Kubeconfig(protocol.Gateway), c.Conf("gateway-state.json"))
}

func announcerConfig(c kubeconf.Config) announcer.Config {
	return announcer.ConfigFor(c.Node, c.Kubeconfig(protocol.DNS), c.Conf("announcer-state.json"))
}

func jumpConfig(c kubeconf.Config) hostos.Configuration {
	config := jump.Config{Cluster: c.Node.Cluster, HostKeySeed: c.Node.Front.Jump.HostKeySeed, AuthorizedKeys: c.Node.Front.Jump.AuthorizedKeys}
	for _, peer := range c.Node.Peers {
		config.Hosts = append(config.Hosts, protocol.ClusterHost{Name: peer.Name, Group: peer.Group, Address: peer.Address()})
	}
	return config
}
