// Package simulated is a hostos.OS that starts no programs. Its hosts fetch their files and have their keys signed
// like real ones, and share a World from which a steward tells which nodes would be Ready.
package simulated

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/muster/muster/internal/protocol"
)

// World is a set of simulated hosts that can see each other.
type World struct {
	mu       sync.Mutex
	clusters map[string]*cluster
}

// cluster is the hosts that run one cluster's programs, by name.
type cluster struct {
	running map[string]*Host
	etcd    etcd
	// volumes are by their claims' names. removed has the claims of the hosts whose Nodes are deleted.
	volumes map[string]*volume
	removed map[string]bool
	changed chan struct{}
}

// NewWorld returns a World without hosts.
func NewWorld() *World { return &World{clusters: map[string]*cluster{}} }

// Host adds a machine.
func (w *World) Host(name string, addresses []netip.Prefix) *Host {
	return &Host{world: w, name: name, addresses: addresses, files: map[string]bool{}, directories: map[string]bool{}}
}

// cluster must be called with mu held.
func (w *World) cluster(uid string) *cluster {
	if w.clusters[uid] == nil {
		w.clusters[uid] = &cluster{running: map[string]*Host{}, volumes: map[string]*volume{}, removed: map[string]bool{}, changed: make(chan struct{})}
	}
	return w.clusters[uid]
}

func (c *cluster) notify() {
	close(c.changed)
	c.changed = make(chan struct{})
}

// setRunning says which plan's programs run on a host; nil is none.
func (w *World) setRunning(h *Host, node *protocol.Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if old := h.running; old != nil {
		delete(w.cluster(old.ClusterUID).running, old.Self.Name)
		w.cluster(old.ClusterUID).notify()
	}
	if h.running = node; node != nil {
		c := w.cluster(node.ClusterUID)
		c.running[node.Self.Name] = h
		c.etcd.start(node)
		c.notify()
	}
}

// observe carries out a steward's orders. It returns what the steward would see, and a channel that is closed when that may have changed.
func (w *World) observe(steward *Host, node *protocol.Node) (protocol.ClusterReport, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	c, orders := w.cluster(node.ClusterUID), node.Steward.Orders
	reached := func(name string) *protocol.Node {
		if host := c.running[name]; host == steward || (host != nil && !host.unreachable && !steward.unreachable) {
			return host.running
		}
		return nil
	}
	c.etcd.follow(orders, reached)
	report := protocol.ClusterReport{Plan: node.Digest, Etcd: c.etcd.report(reached), Volumes: &protocol.VolumesReport{}}
	if !c.etcd.hasQuorum(reached) {
		return report, c.changed
	}
	report.Volumes = &protocol.VolumesReport{Current: true, Hosts: c.census(node)}
	for _, peer := range node.Peers {
		claim := node.Steward.Inside.Hosts[peer.Name].Claim
		mayGo := report.Volumes.Hosts[claim].Count == 0 || slices.Contains(orders.Erase, peer.Name)
		if c.removed[claim] = !orders.Paused && slices.Contains(orders.Remove, peer.Name) && mayGo; !peer.IsGateway() && !c.removed[claim] {
			report.Nodes = append(report.Nodes, protocol.NodeReport{
				Name: peer.Name, Ready: reached(peer.Name) != nil, PodCIDRs: peer.PodCIDRs, Drained: !orders.Paused && slices.Contains(orders.Drain, peer.Name),
			})
		}
	}
	report.Serving, report.Usable, report.Settled = true, true, true
	report.Apps = observeApps(node)
	return report, c.changed
}
