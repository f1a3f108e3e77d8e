package podnet

import (
	"errors"
	"fmt"

	"github.com/muster/muster/internal/protocol"
)

// Where the container runtime finds the pod network, and where that keeps the pods' addresses.
const (
	ConfDir = "/etc/cni/net.d"
	DataDir = "/var/lib/muster/agent/node/cni"
)

// What marks things in the kernel as Muster's.
const (
	tableName   = "muster"
	networkName = "muster"

	routeProtocol = 109
	// podTable holds routes that apply to pods only. It is also the priority of the rule that selects it.
	podTable = 7445
	// podMark is the bit on packets that podTable applies to. kube-proxy and portmap have the two above it.
	podMark = 0x1000
)

// directories are where the pod network has files.
type directories struct {
	conf, data, run string
	// results is where the container runtime records each pod's attachment.
	results, plugins string
}

var standard = directories{
	conf: ConfDir, data: DataDir, run: "/run", results: "/var/lib/cni/results",
}

// Apply makes the host's network match the plan. It writes nothing when nothing is amiss, so calling it
// again is what repairs flushed routes and rules. plugins is the directory of the node's CNI plugins.
func Apply(node *protocol.Node, plugins string) error {
	d := standard
	d.plugins = plugins
	return d.apply(node)
}

func (d directories) apply(node *protocol.Node) error {
	if node.Standby {
		return nil
	}
	if len(node.Self.Addresses) == 0 || len(node.Network.PodCIDRs) == 0 {
		return fmt.Errorf("the plan for %s lacks the host's address or the cluster's pod range", node.Self.Name)
	}
	uplink, err := linkWith(node.Self.Address())
	if err != nil {
		return fmt.Errorf("%w. Give it that address back, or run `muster host rejoin %s`", err, node.Self.Name)
	}
	l := newLayout(node)

	// One part that cannot be repaired must not keep the others broken, so all are tried.
	guardErr := firewallOf(l, uplink.Attrs().Index).Ensure()
	if node.Front.IsCandidate(node.Self.Name) {
		guardErr = errors.Join(guardErr, ensureGatewaySettings(l, uplink.Attrs().Name))
	}
	if node.Self.IsGateway() {
		return errors.Join(guardErr, ensureWayToPods(l, links{uplink: uplink}))
	}
	dnsErr := ensureDNSAddress(node.Network.DNSAddress())
	if node.Network.OwnCNI {
		// A CNI that builds on a bridge, as Flannel does, counts on the host to have loaded the filter.
		return errors.Join(guardErr, dnsErr, loadBridgeFilter(), ensureRoutes(l.serviceRoutes(links{uplink: uplink})))
	}
	return errors.Join(guardErr, dnsErr, d.ensurePodNetwork(l, links{uplink: uplink}))
}

// ensureWayToPods is all of the pod network that a gateway has.
func ensureWayToPods(l layout, on links) (err error) {
	if l.Network.OwnCNI {
		return nil
	}
	if on.tunnel, err = ensureTunnel(l, on.uplink.Attrs().MTU-l.tunnelOverhead()); err != nil {
		return err
	}
	return errors.Join(ensureForwarding(l), ensureRoutes(l.routes(on)), l.unreachablePeers())
}

func (d directories) ensurePodNetwork(l layout, on links) (err error) {
	if len(l.Self.PodCIDRs) == 0 {
		return fmt.Errorf("the plan for %s has no block of pod addresses", l.Self.Name)
	}
	mtu := on.uplink.Attrs().MTU - l.tunnelOverhead()
	if on.bridge, err = ensureBridge(l, mtu); err != nil {
		return err
	}
	if on.tunnel, err = ensureTunnel(l, mtu); err != nil {
		return err
	}
	return errors.Join(
		ensureSettings(l),
		ensureRoutes(l.routes(on)),
		ensureRules(l.rules()),
		d.writeConflist(l, mtu),
		d.restoreHostPorts(),
		l.unreachablePeers(),
	)
}
