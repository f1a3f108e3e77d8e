package simulated

import (
	"bytes"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// FailingAddOn, anywhere in a template's manifest, makes a simulated cluster report that it has failed.
const FailingAddOn = "simulated: failing"

// SetPods says how many pods the host's cluster wants on groups with autoscale, each on a node of its own, and how many more
// the scheduler puts nowhere though they seem to fit. It reports false if no API server answers the host.
func (h *Host) SetPods(pods, stuck int) bool {
	return h.editCluster(func(c *cluster) { c.pods, c.stuck = pods, stuck })
}

// SetNodeReady stands for a CNI that breaks, or is mended.
func (h *Host) SetNodeReady(ready bool) bool {
	return h.mark(func(c *cluster) *map[string]bool { return &c.notReady }, !ready)
}

// BlockDrain keeps the host's Node from being removed, or lets it go.
func (h *Host) BlockDrain(blocked bool) bool {
	return h.mark(func(c *cluster) *map[string]bool { return &c.undrainable }, blocked)
}

func (h *Host) mark(in func(*cluster) *map[string]bool, value bool) bool {
	return h.editCluster(func(c *cluster) {
		if hosts := in(c); *hosts == nil {
			*hosts = map[string]bool{}
		}
		(*in(c))[h.plan.Self.Name] = value
	})
}

// observeFleet has the pods on the nodes that hold data, and then on the first. The others are needless at once.
func (c *cluster) observeFleet(node *protocol.Node, report *protocol.ClusterReport) {
	for _, manifest := range node.Steward.Manifests {
		if manifest.IsAddOn && bytes.Contains(manifest.YAML, []byte(FailingAddOn)) {
			report.Manifests = protocol.AddOnReport{Reason: api.ReasonRefused, Message: "manifest " + manifest.Source + " has failed, as it asks to. Correct the Secret"}
		} else if manifest.IsAddOn && report.Manifests.Reason == "" {
			report.Manifests = protocol.AddOnReport{Reason: api.ReasonReady, Message: "simulated hosts apply nothing"}
		}
	}
	inside := node.Steward.Inside
	if len(inside.Autoscale) == 0 {
		return
	}
	var holding, empty []string
	for _, peer := range node.Peers {
		_, scales := inside.Autoscale[peer.Group]
		switch isReady := slices.ContainsFunc(report.Nodes, func(n protocol.NodeReport) bool { return n.Name == peer.Name && n.Ready }); {
		case !scales || !isReady || peer.Leaving:
		case report.Volumes.Hosts[inside.Hosts[peer.Name].Claim].Count > 0:
			holding = append(holding, peer.Name)
		default:
			empty = append(empty, peer.Name)
		}
	}
	nodes := slices.Concat(holding, empty)
	used := min(c.pods, len(nodes))
	report.Load = &protocol.Load{Needless: nodes[max(used, len(holding)):]}
	requests := protocol.Amounts{corev1.ResourcePods: 1}
	if c.pods > used {
		report.Load.Pending = append(report.Load.Pending, protocol.Demand{Key: "pods", Pod: "default/pod", Count: int32(c.pods - used), Requests: requests, Alone: true, On: nodes})
	}
	if c.stuck > 0 {
		report.Load.Pending = append(report.Load.Pending, protocol.Demand{Key: "stuck", Pod: "default/stuck", Count: int32(c.stuck), Requests: requests, Alone: true, Unused: nodes})
	}
}
