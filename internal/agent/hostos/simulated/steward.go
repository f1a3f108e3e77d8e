package simulated

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// newClusterPatience is how long a steward says nothing of a cluster whose API has never answered.
const newClusterPatience = 10 * time.Second

type steward struct{ *Host }

// Steward implements hostos.OS.
func (h *Host) Steward(kubeconf.Config) (hostos.Steward, error) { return steward{h}, nil }

// RewriteSecrets implements hostos.OS. There are none.
func (h *Host) RewriteSecrets(context.Context, kubeconf.Config) (hasPods bool, err error) {
	if !h.says(apiIsReady) {
		return false, errNoAnswer
	}
	return false, nil
}

func (steward) Close() {}

func (s steward) Follow(ctx context.Context, node *protocol.Node, manager hostos.Manager, report func(protocol.ClusterReport)) error {
	if name := node.Steward.Orders.Snapshot; name != "" {
		// The file holds only the snapshot's name.
		manager.SendSnapshot(name, func(_ context.Context, to io.Writer) error {
			packed, _ := gzip.NewWriterLevel(to, gzip.NoCompression)
			_, err := io.WriteString(packed, name)
			return errors.Join(err, packed.Close())
		})
	}
	for patient := time.After(newClusterPatience); ctx.Err() == nil; {
		seen, changed := s.observe(node, patient != nil)
		if seen != nil {
			report(*seen)
		}
		select {
		case <-changed:
		case <-patient:
			patient = nil
		case <-ctx.Done():
		}
	}
	return nil
}

// observe carries out the orders. It returns what the steward has to say, if anything, and a channel that is closed when that may have changed.
func (s steward) observe(node *protocol.Node, patient bool) (*protocol.ClusterReport, <-chan struct{}) {
	s.world.lock()
	defer s.world.unlock()
	c, orders := s.cluster, node.Steward.Orders
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	// During a restore it asks only its own host, since the others may still run the cluster that was given up.
	if s.fault != "" || node.ControlPlane.Etcd.Restore != nil && !s.runs("etcd") {
		return nil, c.changed
	}
	reached := c.seenFrom(s.Host)
	c.etcd.follow(orders, reached)
	defer c.updateAnswers()
	report := &protocol.ClusterReport{Plan: node.Digest, Etcd: c.etcd.report(reached), Volumes: &protocol.VolumesReport{}}
	if c.answersOf(s.Host)&apiIsReady == 0 {
		if patient && len(c.registered) == 0 {
			report = nil
		}
		return report, c.changed
	}
	report.Volumes = &protocol.VolumesReport{Current: true, Hosts: c.census(node)}
	for _, peer := range node.Peers {
		claim := node.Steward.Inside.Hosts[peer.Name].Claim
		mayGo := report.Volumes.Hosts[claim].Count == 0 || slices.Contains(orders.Erase, peer.Name)
		if c.removed[claim] = !orders.Paused && slices.Contains(orders.Remove, peer.Name) && mayGo && !c.undrainable[peer.Name]; !peer.IsGateway() && !c.removed[claim] {
			c.registered[claim] = true
			report.Nodes = append(report.Nodes, protocol.NodeReport{
				Name: peer.Name, Ready: reached.runs(peer.Name, "kubelet") && !c.notReady[peer.Name], PodCIDRs: peer.PodCIDRs, Drained: !orders.Paused && slices.Contains(orders.Drain, peer.Name),
			})
		}
	}
	report.Serving, report.Usable, report.Settled = true, true, true
	report.Apps = observeApps(node)
	c.observeTraffic(node, report)
	c.observeFleet(node, report)
	return report, c.changed
}
