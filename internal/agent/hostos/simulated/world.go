// Package simulated is a hostos.OS whose programs are only names in a list. Its hosts fetch their files and have their keys signed
// like real ones, and share a World that decides what their probes and their stewards find. It tells of every change,
// so a host at rest costs nothing.
package simulated

import (
	"net/netip"
	"sync"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/protocol"
)

// World is a set of simulated hosts that can see each other.
type World struct {
	mu       sync.Mutex
	clusters map[string]*cluster
	// pending is what to call once mu is free.
	pending []func()
}

// cluster is what the hosts of one cluster share.
type cluster struct {
	hosts map[string]*Host
	etcd  etcd
	// registered are the claims of the hosts whose Nodes have been made, and removed those whose Nodes are deleted.
	registered, removed map[string]bool
	// volumes are by their claims' names.
	volumes map[string]*volume
	// wishes are its Services that want addresses of their own, the oldest first.
	wishes []protocol.Wish
	// pods are how many are wanted on the nodes of groups with autoscale, and stuck how many more fit on none.
	pods, stuck int
	// notReady are the hosts whose Nodes are so though all programs run, and undrainable those with a pod that stays.
	notReady, undrainable map[string]bool
	// changed is nil while no steward waits.
	changed chan struct{}
}

// NewWorld returns a World without hosts.
func NewWorld() *World { return &World{clusters: map[string]*cluster{}} }

// Host adds a machine.
func (w *World) Host(name string, addresses []netip.Prefix) *Host {
	return &Host{world: w, name: name, addresses: addresses, programs: map[string]hostos.Program{}, disk: newDisk(map[string]bool{})}
}

func (w *World) lock() { w.mu.Lock() }

func (w *World) unlock() {
	pending := w.pending
	w.pending = nil
	w.mu.Unlock()
	for _, call := range pending {
		call()
	}
}

func (w *World) later(call func()) { w.pending = append(w.pending, call) }

func (w *World) cluster(uid string) *cluster {
	if w.clusters[uid] == nil {
		w.clusters[uid] = &cluster{hosts: map[string]*Host{}, volumes: map[string]*volume{}, registered: map[string]bool{}, removed: map[string]bool{}}
	}
	return w.clusters[uid]
}

// notify wakes the stewards.
func (c *cluster) notify() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

// refresh follows a change to etcd, the API servers or the network.
func (c *cluster) refresh() {
	c.notify()
	c.updateAnswers()
}

func (c *cluster) updateAnswers() {
	for _, h := range c.hosts {
		if now := c.answersOf(h); now != h.answers {
			h.tell(h.answers&^now&etcdIsHealthy != 0)
			h.answers = now
		}
	}
}

func (c *cluster) seenFrom(from *Host) reach {
	return func(name string) *Host {
		if host := c.hosts[name]; host != nil && host.isWherePlanned() && (host == from || !host.unreachable && !from.unreachable) {
			return host
		}
		return nil
	}
}

func (c *cluster) answersOf(h *Host) (now answers) {
	reached := c.seenFrom(h)
	margin := c.etcd.margin(reached)
	for member := range c.etcd.votes {
		if margin > 0 && c.etcd.corrupt == "" && reached.runs(member, "etcd") && reached.runs(member, "kube-apiserver") {
			now |= apiIsReady
		}
	}
	votes, isMember := c.etcd.votes[h.plan.Self.Name]
	if isMember && margin > 0 && c.etcd.corrupt == "" && h.runs("etcd") {
		now |= etcdIsHealthy
	}
	if !votes || margin <= 0 || margin > 2 || len(c.etcd.voters()) == 1 {
		now |= etcdMayStop
	}
	if c.registered[h.plan.Claim] {
		now |= hasNode
	}
	return now
}
