//go:build linux

package linux

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/muster/muster/internal/durable/etcddata"
	"github.com/muster/muster/internal/gateway/balancer"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/network/dns"
	"github.com/muster/muster/internal/network/podnet"
	"github.com/muster/muster/internal/protocol"
)

// duties is what a host keeps true, in the order in which its steps are reported.
// Each waits only for what it would otherwise crash on, or go into a long backoff over.
func (r *run) duties(p *probes) []*duty {
	c := r.config
	network := &duty{step: "setting up the network", check: func(context.Context) error { return podnet.Apply(r.node) }}
	routes := &duty{step: "configuring the local balancer", check: r.configureBalancer, every: time.Minute}
	local := programDuty(kubeconf.Program{Name: "balancer", Args: []string{"program", "balancer", "--config", r.balancerConfig()}},
		listening("tcp", kubeconf.LocalAPI.String()), routes)
	api := &duty{step: "waiting for the control plane", check: p.get("https://" + kubeconf.LocalAPI.String() + "/readyz"), once: true, patient: true, after: []*duty{local}}
	last := append(r.jumpDuties(), &duty{step: "renewing certificates", check: r.certificates.Renew, every: r.certificates.Interval()})
	if r.node.Self.IsGateway() {
		return slices.Concat([]*duty{network, routes, local, api}, r.gatewayDuties(network), last)
	}

	duties := []*duty{network}
	if plane := r.node.ControlPlane; plane != nil && !plane.Etcd.Off {
		etcd := programDuty(c.Etcd(), p.get(kubeconf.EtcdHealthURL), network)
		etcd.beforeRestart = r.prepareEtcdStop
		etcd.beforeStart = func() error { return etcddata.DiscardUnfinished(c.EtcdData(plane.Etcd.Data)) }
		if duties = append(duties, etcd); r.node.Self.ServesAPI() {
			duties = append(duties, programDuty(c.APIServer(), p.get(c.APIServerHealthURL()), etcd), &duty{step: "watching etcd", check: r.endAPIWithoutEtcd()})
		}
	}
	runtime := programDuty(c.Containerd(), listening("unix", kubeconf.ContainerdSocket))
	images := &duty{step: "importing images", check: r.importImages, timeout: 10 * time.Minute, every: time.Minute, after: []*duty{runtime}}
	duties = append(duties, runtime, images, routes, local, api)

	if r.node.Self.ServesAPI() {
		duties = append(duties,
			programDuty(c.ControllerManager(), p.get(kubeconf.ControllerManagerHealthURL), api),
			programDuty(c.Scheduler(), p.get(kubeconf.SchedulerHealthURL), api))
	}
	registered := &duty{step: "waiting for its Node", check: r.awaitNode(p), once: true, patient: true, after: []*duty{local}}
	duties = append(duties, registered, programDuty(c.Kubelet(), r.kubeletIsWell(p), network, images, registered))
	if !r.node.Network.OwnProxy {
		proxy := programDuty(c.Proxy(), r.proxyIsWell(p), registered)
		proxy.beforeStart = podnet.DropEmptiedProxyChains
		duties = append(duties, proxy)
	}
	resolves := func(ctx context.Context) error { return dns.Probe(ctx, r.node.Network.DNSAddress()) }
	duties = append(duties, programDuty(r.dnsProgram(), resolves, network, registered))
	return slices.Concat(duties, r.gatewayDuties(network, registered), last)
}

func programDuty(program kubeconf.Program, check check, after ...*duty) *duty {
	return &duty{step: "starting " + program.Name, program: &program, check: check, after: after, patient: true}
}

func (r *run) dnsProgram() kubeconf.Program {
	args := []string{"program", "dns", "--listen", r.node.Network.DNSAddress().String(), "--kubeconfig", r.config.Kubeconfig(protocol.DNS)}
	if !r.node.Network.OwnCNI {
		args = append(args, "--policy-node", r.node.Self.Name)
	}
	return kubeconf.Program{Name: "dns", Args: args}
}

func (r *run) balancerConfig() string { return r.config.Conf("balancer.json") }

func (r *run) configureBalancer(context.Context) error {
	config := balancer.Config{Listen: kubeconf.LocalAPI.String(), AuthorityFile: r.config.Authority(), RenewalsFile: r.config.Renewals()}
	for _, peer := range r.node.Peers {
		if !peer.ServesAPI() {
			continue
		}
		backend := netip.AddrPortFrom(peer.Address(), r.node.Network.APIPort).String()
		config.Backends = append(config.Backends, backend)
		if peer.Name == r.node.Self.Name {
			config.Prefer = backend
		}
	}
	return config.Write(r.balancerConfig())
}

// awaitNode holds back a new kubelet until the steward has made its Node: one that starts earlier backs off for up to
// twenty seconds. Later starts do not wait, so that a rebooted host needs no steward.
func (r *run) awaitNode(p *probes) check {
	marker := r.config.Conf("registered")
	exists := p.get("https://" + kubeconf.LocalAPI.String() + "/api/v1/nodes/" + r.node.Self.Name)
	return func(ctx context.Context) error {
		if readLine(marker) != "" {
			return nil
		}
		if err := exists(ctx); err != nil {
			return err
		}
		return writeFiles(map[string][]byte{marker: []byte(r.node.Self.Name + "\n")})
	}
}

// proxyIsWell restarts a kube-proxy whose rules someone has flushed, since it would not notice for an hour.
func (r *run) proxyIsWell(p *probes) check {
	alive := p.get(kubeconf.ProxyHealthURL)
	hadRules, started := false, time.Now()
	return func(ctx context.Context) error {
		if !podnet.ProxyRulesMissing(r.node) {
			hadRules = true
			return alive(ctx)
		}
		if hadRules || time.Since(started) > 2*time.Minute {
			hadRules, started = false, time.Now()
			_ = r.programs.Kill(ctx, "kube-proxy")
		}
		return errors.New("its nftables rules are missing")
	}
}
