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

// ensureNodes makes a Node for each peer and removes those of peers that leave or have gone.
// settled is false if there was anything to do.
func (s *steward) ensureNodes(ctx context.Context) (reports []protocol.NodeReport, settled bool, failure error) {
	nodes := s.nodes.byName()
	why := map[string]string{}
	peers := map[string]bool{}
	settled = true
	note := func(name string, acted bool, err error) {
		settled = settled && !acted && err == nil
		// These mean that the cache is behind, and its next change brings another pass.
		if err != nil && !apierrors.IsAlreadyExists(err) && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			failure = cmp.Or(failure, fmt.Errorf("the Node %s: %w", name, err))
		}
	}
	for _, peer := range s.node.Peers {
		if peer.IsGateway() {
			continue
		}
		peers[peer.Name] = true
		node := nodes[peer.Name]
		var err error
		switch {
		case peer.Leaving && node != nil:
			why[peer.Name], err = s.remove(ctx, node)
			note(peer.Name, true, err)
		case peer.Leaving:
		case node == nil:
			_, err = s.client.CoreV1().Nodes().Create(ctx, s.shape(newNode(peer), peer), metav1.CreateOptions{FieldManager: fieldManager})
			note(peer.Name, true, err)
		default:
			if shaped := s.shape(node.DeepCopy(), peer); !equality.Semantic.DeepEqual(node, shaped) {
				_, err = s.client.CoreV1().Nodes().Update(ctx, shaped, metav1.UpdateOptions{FieldManager: fieldManager})
				note(peer.Name, true, err)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		node := nodes[name]
		report := describe(node)
		// A steward with an older plan does not know the newest peers, so a Node that is alive is never removed for that.
		if _, ours := node.Labels[api.LabelGroup]; ours && !peers[name] && readyCondition(node).Status == corev1.ConditionUnknown {
			note(name, true, s.deleteNode(ctx, node))
		}
		report.Why = cmp.Or(why[name], report.Why)
		reports = append(reports, report)
	}
	return reports, settled, failure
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
