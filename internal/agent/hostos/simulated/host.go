package simulated

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"runtime"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// Host is one simulated machine. It outlives the agents that run on it.
type Host struct {
	world     *World
	name      string
	addresses []netip.Prefix

	// files and signed are the host's disk. Only Cache, Run and Wipe touch them.
	files  map[string]bool
	signed string

	// These are guarded by the world's lock.
	running     *protocol.Node
	unreachable bool
	network     protocol.HostNetwork
	onPlan      func(*protocol.Node) (problem string)
	// directories are the local volumes on its disk, by their claims' names.
	directories       map[string]bool
	reportDirectories func(count int32)
	upkeep
}

// PowerOff stops the host's programs. Its agent must have been stopped first.
func (h *Host) PowerOff() { h.world.setRunning(h, nil) }

// SetReachable connects the host to the others of its World, or cuts it off.
func (h *Host) SetReachable(reachable bool) {
	h.world.mu.Lock()
	defer h.world.mu.Unlock()
	h.unreachable = !reachable
	if h.running != nil {
		h.world.cluster(h.running.ClusterUID).notify()
	}
}

// OnPlan has look see each plan that the host is about to run. If it names a problem, the host's programs do not start.
func (h *Host) OnPlan(look func(*protocol.Node) (problem string)) {
	h.world.mu.Lock()
	defer h.world.mu.Unlock()
	h.onPlan = look
}

func (h *Host) fault(node *protocol.Node) string {
	h.world.mu.Lock()
	look := h.onPlan
	h.world.mu.Unlock()
	if look == nil {
		return ""
	}
	return look(node)
}

// Running returns the cluster, as namespace/name, whose programs the host runs, or "".
func (h *Host) Running() string {
	h.world.mu.Lock()
	defer h.world.mu.Unlock()
	if h.running == nil {
		return ""
	}
	return h.running.Cluster
}

// Hardware implements hostos.OS.
func (h *Host) Hardware() protocol.Hardware {
	return protocol.Hardware{MACs: []string{"simulated-" + h.name}}
}

// Facts implements hostos.OS.
func (h *Host) Facts() api.HostFacts {
	return api.HostFacts{
		Architecture: runtime.GOARCH, CPU: resource.MustParse("16"), Memory: resource.MustParse("64Gi"), OS: "simulated", AgentVersion: h.agentVersion(),
	}
}

// Addresses implements hostos.OS.
func (h *Host) Addresses(want netip.Addr) ([]netip.Prefix, error) {
	addresses := slices.Clone(h.addresses)
	if want.IsValid() {
		i := slices.IndexFunc(addresses, func(p netip.Prefix) bool { return p.Addr() == want })
		if i < 0 {
			return nil, fmt.Errorf("no interface has the address %s", want)
		}
		addresses[0], addresses[i] = addresses[i], addresses[0]
	}
	return addresses, nil
}

// SetNetwork says what the host finds around it.
func (h *Host) SetNetwork(network protocol.HostNetwork) {
	h.world.mu.Lock()
	defer h.world.mu.Unlock()
	h.network = network
}

// Network implements hostos.OS.
func (h *Host) Network(context.Context) protocol.HostNetwork {
	h.world.mu.Lock()
	defer h.world.mu.Unlock()
	return h.network
}

// Checks implements hostos.OS.
func (h *Host) Checks(context.Context, bool) []api.HostCheck { return nil }

// Logs implements hostos.OS.
func (h *Host) Logs(string, int) (string, error) {
	return "", errors.New("a simulated host runs no programs")
}

// Cache implements hostos.OS.
func (h *Host) Cache(ctx context.Context, release protocol.Release, manager hostos.Manager) error {
	for _, file := range release.Files {
		if h.files[file.Digest] {
			continue
		}
		content, err := manager.Fetch(ctx, file.Digest)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, content)
		if err = errors.Join(err, content.Close()); err != nil {
			return err
		}
		h.files[file.Digest] = true
	}
	return nil
}

// Run implements hostos.OS.
func (h *Host) Run(ctx context.Context, node *protocol.Node, manager hostos.Manager, report hostos.Reporter) {
	for {
		err := h.prepare(ctx, node, manager)
		if err == nil {
			break
		}
		if ctx.Err() != nil {
			return
		}
		report.Progress(api.HostProgress{Step: "fetching files and certificates", Plan: node.Digest, Problem: err.Error()})
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
	}
	if problem := h.fault(node); problem != "" {
		h.world.setRunning(h, nil)
		report.Progress(api.HostProgress{Step: "starting its programs", Plan: node.Digest, Problem: problem})
		return
	}
	step := "standing by"
	if !node.Standby {
		step = "running"
		h.world.setRunning(h, node)
		h.keepVolumes(report.Directories)
		report.Certificates(h.certificates(node))
	}
	report.Progress(api.HostProgress{Step: step, Done: true, Plan: node.Digest})
	if node.Steward != nil && node.Steward.Orders.Snapshot != "" {
		go takeSnapshot(ctx, node.Steward.Orders.Snapshot, manager)
	}
	for node.Steward != nil && ctx.Err() == nil {
		seen, changed := h.world.observe(h, node)
		report.Cluster(seen)
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (h *Host) prepare(ctx context.Context, node *protocol.Node, manager hostos.Manager) error {
	if err := h.Cache(ctx, node.Release, manager); err != nil || node.Standby || h.signed == node.Claim {
		return err
	}
	request := protocol.CertificateRequest{Claim: node.Claim, PublicKeys: map[protocol.Identity]string{}}
	for _, identity := range protocol.Identities(node.Self.Group) {
		request.PublicKeys[identity] = pki.NewKey().PublicPEM()
	}
	if _, err := manager.Sign(ctx, request); err != nil {
		return err
	}
	h.signed = node.Claim
	return nil
}

// Wipe implements hostos.OS.
func (h *Host) Wipe(_ context.Context, node *protocol.Node) error {
	h.world.setRunning(h, nil)
	h.world.mu.Lock()
	defer h.world.mu.Unlock()
	if count := len(h.directories); count > 0 && !node.EraseVolumes {
		return hostos.HoldsData(h.name, int32(count))
	}
	clear(h.directories)
	h.signed = ""
	return nil
}
