package steward

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// nodePass is the outcome of one pass over the Nodes.
type nodePass struct {
	settled bool
	failure error
}

func (p *nodePass) note(name string, acted bool, err error) {
	p.settled = p.settled && !acted && err == nil
	// These mean that the cache is behind, and its next change brings another pass.
	if err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		p.failure = cmp.Or(p.failure, fmt.Errorf("the Node %s: %w", name, err))
	}
}

// ensureNodes makes a Node for each peer, drains and removes those that the orders name, and clears away those of hosts
// that have gone. settled is false if there was anything to do.
func (s *steward) ensureNodes(ctx context.Context) (reports []protocol.NodeReport, settled bool, failure error) {
	nodes, orders := s.nodesByName(), s.node.Steward.Orders
	pass := &nodePass{settled: true}
	peers := map[string]bool{}
	// Nodes come back into service before any other is drained.
	for _, peer := range s.node.Peers {
		if peers[peer.Name] = !peer.IsGateway(); peers[peer.Name] {
			acted, err := s.ensureNode(ctx, peer, nodes[peer.Name])
			pass.note(peer.Name, acted, err)
		}
	}
	holding, uncounted := s.holding(ctx, false)
	var emptied []*corev1.Node
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		node := nodes[name]
		report := describe(node)
		_, ours := node.Labels[api.LabelGroup]
		switch remove := slices.Contains(orders.Remove, name); {
		// A steward with an older plan does not know the newest peers, so a Node that is alive is never removed for that.
		case ours && !peers[name] && (orders.Restored || readyCondition(node).Status == corev1.ConditionUnknown):
			pass.note(name, true, s.deleteNode(ctx, node))
		case slices.Contains(holding, name):
			report.Why = "it may hold data"
			pass.note(name, true, uncounted)
		case remove || slices.Contains(orders.Drain, name):
			why, err := s.drain(ctx, node)
			if report.Drained = why == "" && err == nil; report.Drained && remove {
				why, emptied = "removing its Node", append(emptied, node)
			}
			report.Why = cmp.Or(why, report.Why)
			pass.note(name, why != "" && !orders.Paused, err)
		}
		reports = append(reports, report)
	}
	s.removeEmptied(ctx, emptied, pass)
	return reports, pass.settled, pass.failure
}

// removeEmptied deletes Nodes whose pods have gone. Any volume that one of those pods could write to was bound before it started,
// so the API knows of it now, though the cache may not.
func (s *steward) removeEmptied(ctx context.Context, emptied []*corev1.Node, pass *nodePass) {
	if len(emptied) == 0 {
		return
	}
	holding, err := s.holding(ctx, true)
	for _, node := range emptied {
		if slices.Contains(holding, node.Name) {
			pass.note(node.Name, true, err)
		} else {
			pass.note(node.Name, true, s.deleteNode(ctx, node))
		}
	}
}

// ensureNode takes a nil node for one that does not exist.
func (s *steward) ensureNode(ctx context.Context, peer protocol.Peer, node *corev1.Node) (acted bool, err error) {
	switch {
	case peer.Leaving:
		return false, nil
	case node == nil:
		_, err = s.client.CoreV1().Nodes().Create(ctx, s.shape(newNode(peer), peer), metav1.CreateOptions{FieldManager: fieldManager})
		return true, err
	// A Node's blocks cannot be changed, and the snapshot's may be those of another host of this name.
	case s.node.Steward.Orders.Restored && !slices.Equal(describe(node).PodCIDRs, peer.PodCIDRs):
		return true, s.deleteNode(ctx, node)
	}
	if shaped := s.shape(node.DeepCopy(), peer); !equality.Semantic.DeepEqual(node, shaped) {
		return true, s.updateNode(ctx, shaped)
	}
	return s.uncordon(ctx, node)
}

func (s *steward) updateNode(ctx context.Context, node *corev1.Node) error {
	_, err := s.client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{FieldManager: fieldManager})
	return err
}

func (s *steward) deleteNode(ctx context.Context, node *corev1.Node) error {
	return s.client.CoreV1().Nodes().Delete(ctx, node.Name, *metav1.NewPreconditionDeleteOptions(string(node.UID)))
}

func readyCondition(node *corev1.Node) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

// describe counts a Node as Ready only once pods can be scheduled to it.
func describe(node *corev1.Node) protocol.NodeReport {
	condition := readyCondition(node)
	report := protocol.NodeReport{Name: node.Name, Ready: condition.Status == corev1.ConditionTrue}
	if !report.Ready {
		report.Why = strings.TrimSuffix(condition.Message, ".")
	}
	if slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
	}) {
		report.Ready = false
	}
	for _, text := range node.Spec.PodCIDRs {
		if block, err := netip.ParsePrefix(text); err == nil {
			report.PodCIDRs = append(report.PodCIDRs, block)
		}
	}
	return report
}
