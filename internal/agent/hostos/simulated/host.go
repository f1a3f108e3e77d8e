package simulated

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// Host is one simulated machine. It outlives the agents that run on it.
type Host struct {
	world *World
	name  string

	// The world's lock covers the rest.
	addresses []netip.Prefix
	// plan is the one that the host began last, and cluster its cluster.
	plan    *protocol.Node
	cluster *cluster
	// fault is why no program starts, if there is a reason.
	fault    string
	onPlan   func(*protocol.Node) (problem string)
	programs map[string]hostos.Program
	// answers are what its probes say now, and changed is told when they or the programs change.
	answers answers
	changed func(worse bool)

	// installOrder is the ID of the order that installed the system.
	installOrder string
	// ownDisks is nil for a host that has the usual one.
	ownDisks []api.Disk

	unreachable bool
	// etcdDisk is nil for a disk that has room.
	etcdDisk       *protocol.EtcdDisk
	reportEtcdDisk func(*protocol.EtcdDisk)
	disk
	upkeep
}

// PowerOff stops the host's programs. Its agent must have been stopped first.
func (h *Host) PowerOff() {
	h.world.lock()
	defer h.world.unlock()
	h.endPrograms()
	maps.DeleteFunc(h.files, func(path string, _ []byte) bool { return strings.HasPrefix(path, kubeconf.RunDir) })
}

// Reboot implements hostos.OS.
func (h *Host) Reboot(context.Context) error {
	h.PowerOff()
	return nil
}

// SetReachable connects the host to the others of its World, or cuts it off.
func (h *Host) SetReachable(reachable bool) {
	h.world.lock()
	defer h.world.unlock()
	h.unreachable = !reachable
	if h.cluster != nil {
		h.cluster.refresh()
	}
}

// OnPlan has look see each plan that the host is about to run. If it names a problem, the host's programs do not start.
func (h *Host) OnPlan(look func(*protocol.Node) (problem string)) {
	h.world.lock()
	defer h.world.unlock()
	h.onPlan = look
}

// Begin implements hostos.OS.
func (h *Host) Begin(node *protocol.Node) kubeconf.Host {
	h.world.lock()
	look, fault := h.onPlan, ""
	h.world.unlock()
	if look != nil {
		fault = look(node)
	}
	h.world.lock()
	defer h.world.unlock()
	if c := h.world.cluster(node.ClusterUID); c != h.cluster {
		h.leave()
		h.plan, h.cluster = node, c
		c.hosts[node.Self.Name], h.answers = h, c.answersOf(h)
	}
	moved := !slices.Equal(h.plan.Self.Addresses, node.Self.Addresses)
	if h.plan = node; moved {
		h.cluster.refresh()
	}
	if fault != "" {
		h.endPrograms()
	} else if h.fault != "" {
		h.tell(false)
	}
	h.fault = fault
	h.tellCertificates()
	return kubeconf.Host{Dir: dir}
}

// Running returns the cluster, as namespace/name, whose programs the host runs, or "".
func (h *Host) Running() string {
	h.world.lock()
	defer h.world.unlock()
	if len(h.programs) == 0 {
		return ""
	}
	return h.plan.Cluster
}

// Hardware implements hostos.OS.
func (h *Host) Hardware() protocol.Hardware {
	return protocol.Hardware{MACs: []string{h.Facts().NICs[0].MAC}}
}

var (
	cpu, memory = resource.MustParse("16"), resource.MustParse("64Gi")
	disks       = []api.Disk{{Name: "nvme0n1", Path: "pci-0000:01:00.0-nvme-1", Size: resource.MustParse("960Gi"), SectorSize: 512}}
)

// Facts implements hostos.OS.
func (h *Host) Facts() api.HostFacts {
	mac := sha256.Sum256([]byte(h.name))
	mac[0] = 2
	return api.HostFacts{
		Architecture: runtime.GOARCH, CPU: cpu, Memory: memory, OS: "simulated", AgentVersion: h.agentVersion(),
		Model: "simulated", Serial: h.name, Disks: h.blockDevices(), NICs: []api.NIC{{Name: "eth0", MAC: net.HardwareAddr(mac[:6]).String(), SpeedMbps: 25000}},
	}
}

// Addresses implements hostos.OS.
func (h *Host) Addresses(want netip.Addr) ([]netip.Prefix, error) {
	h.world.lock()
	addresses := slices.Clone(h.addresses)
	h.world.unlock()
	if want.IsValid() {
		i := slices.IndexFunc(addresses, func(p netip.Prefix) bool { return p.Addr() == want })
		if i < 0 {
			return nil, fmt.Errorf("no interface has the address %s", want)
		}
		addresses[0], addresses[i] = addresses[i], addresses[0]
	}
	return addresses, nil
}

// Network implements hostos.OS. A simulated host finds nothing around it.
func (h *Host) Network(context.Context) protocol.HostNetwork { return protocol.HostNetwork{} }

// Checks implements hostos.OS.
func (h *Host) Checks(context.Context, bool) []api.HostCheck { return nil }

// SetUpNetwork implements hostos.OS.
func (h *Host) SetUpNetwork(*protocol.Node) error { return nil }

// RemoveNetwork implements hostos.OS.
func (h *Host) RemoveNetwork() error { return nil }

// ProxyRulesMissing implements hostos.OS.
func (h *Host) ProxyRulesMissing(*protocol.Node) bool { return false }

// DropEmptiedProxyChains implements hostos.OS.
func (h *Host) DropEmptiedProxyChains() error { return nil }

// RemoveGateway implements hostos.OS.
func (h *Host) RemoveGateway(string) error { return nil }

// ImportImages implements hostos.OS.
func (h *Host) ImportImages(context.Context) error { return nil }

// BeginWipe implements hostos.OS.
func (h *Host) BeginWipe(*protocol.Node) {}

// Wipe implements hostos.OS.
func (h *Host) Wipe(context.Context, *protocol.Node) error {
	h.world.lock()
	defer h.world.unlock()
	if len(h.programs) > 0 {
		return errors.New("its programs still run")
	}
	h.leave()
	h.plan, h.cluster, h.disk, h.signed, h.certified, h.reportEtcdDisk = nil, nil, newDisk(h.fetched), "", nil, nil
	return nil
}

func (h *Host) leave() {
	if h.endPrograms(); h.cluster != nil && h.cluster.hosts[h.plan.Self.Name] == h {
		delete(h.cluster.hosts, h.plan.Self.Name)
	}
}
