package steward

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/text"
)

// ensureNodes makes a Node for each peer, drains and removes those that the orders name, and clears away those of hosts that have gone.
func (s *steward) ensureNodes(ctx context.Context, found *findings) (reports []protocol.NodeReport) {
	nodes, orders := s.nodesByName(), s.node.Steward.Orders
	peers := map[string]bool{}
	// Nodes come back into service before any other is drained.
	var stillCordoned error
	for _, peer := range s.node.Peers {
		if peers[peer.Name] = !peer.IsGateway(); peers[peer.Name] && !peer.Leaving {
			stillCordoned = cmp.Or(stillCordoned, s.ensureNode(peer, nodes[peer.Name], found))
		}
	}
	isOff := func(name string, _ time.Time) bool {
		return orders.Paused || !slices.Contains(orders.Remove, name) && !slices.Contains(orders.Drain, name)
	}
	maps.DeleteFunc(s.unmarked, isOff)
	maps.DeleteFunc(s.draining, isOff)
	holding, uncounted := s.holding(ctx, false)
	emptied := map[int]*corev1.Node{}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		node := nodes[name]
		report := describe(node)
		_, ours := node.Labels[api.LabelGroup]
		switch remove := slices.Contains(orders.Remove, name); {
		// A steward with an older plan does not know the newest peers, so a Node that is alive is never removed for that.
		case ours && !peers[name] && (orders.Restored || readyCondition(node).Status == corev1.ConditionUnknown):
			found.acted(s.deleteNode(node))
		case slices.Contains(holding, name):
			report.Why = "it may hold data"
			found.acted(uncounted)
		case remove || slices.Contains(orders.Drain, name):
			why := s.drain(ctx, node, stillCordoned)
			if report.Drained = why == ""; report.Drained && remove {
				why, emptied[len(reports)] = "removing its Node", node
			}
			report.Why = cmp.Or(why, report.Why)
			found.unsettled = found.unsettled || why != "" && !orders.Paused
		}
		reports = append(reports, report)
	}
	s.removeEmptied(ctx, emptied, reports, found)
	return reports
}

// removeEmptied deletes Nodes whose pods have gone, which are by their places in reports. Any volume that one of those pods
// could write to was bound before it started, so the API knows of it now, though the cache may not.
func (s *steward) removeEmptied(ctx context.Context, emptied map[int]*corev1.Node, reports []protocol.NodeReport, found *findings) {
	if len(emptied) == 0 {
		return
	}
	holding, err := s.holding(ctx, true)
	found.acted(err)
	for _, i := range slices.Sorted(maps.Keys(emptied)) {
		if slices.Contains(holding, emptied[i].Name) {
			continue
		}
		if err := writes.Failure(s.deleteNode(emptied[i])); err != nil {
			reports[i].Why += ": " + err.Error()
		}
	}
}

// ensureNode takes a nil node for one that does not exist. It returns what keeps the Node cordoned after its drain, if anything.
func (s *steward) ensureNode(peer protocol.Peer, node *corev1.Node, found *findings) error {
	switch {
	case node == nil:
		found.acted(s.writes.Do(writes.Write{Kind: "Node", What: "making Node " + peer.Name, Do: creating(s.client.CoreV1().Nodes(), s.shape(newNode(peer), peer))}))
		return nil
	// A Node's blocks cannot be changed, and the snapshot's may be those of another host of this name.
	case s.node.Steward.Orders.Restored && !slices.Equal(describe(node).PodCIDRs, peer.PodCIDRs):
		found.acted(s.deleteNode(node))
		return nil
	}
	if freed := s.uncordoned(node); freed != nil {
		err := s.updateNode("uncordoning Node "+node.Name, freed)
		if found.acted(err); writes.Failure(err) == nil {
			return err
		}
		s.shapeNode(peer, node, found)
		return err
	}
	s.shapeNode(peer, node, found)
	return nil
}

func (s *steward) shapeNode(peer protocol.Peer, node *corev1.Node, found *findings) {
	if shaped := s.shape(node.DeepCopy(), peer); !equality.Semantic.DeepEqual(node, shaped) {
		found.acted(s.updateNode(fmt.Sprintf("correcting %.150s on Node %s", text.List(differences(node, shaped)), node.Name), shaped))
	}
}

// differences names what shape has changed.
func differences(node, shaped *corev1.Node) (names []string) {
	for _, key := range slices.Sorted(maps.Keys(merged(node.Labels, shaped.Labels))) {
		was, had := node.Labels[key]
		if is, has := shaped.Labels[key]; was != is || had != has {
			names = append(names, "the label "+key)
		}
	}
	for _, taint := range slices.Concat(node.Spec.Taints, shaped.Spec.Taints) {
		same := func(t corev1.Taint) bool { return t.MatchTaint(&taint) && t.Value == taint.Value }
		if slices.ContainsFunc(node.Spec.Taints, same) != slices.ContainsFunc(shaped.Spec.Taints, same) && !slices.Contains(names, "the taint "+taint.Key) {
			names = append(names, "the taint "+taint.Key)
		}
	}
	if len(node.Spec.PodCIDRs) != len(shaped.Spec.PodCIDRs) {
		names = append(names, "podCIDRs")
	}
	if len(names) == 0 {
		return []string{"the annotation " + annotationMarks}
	}
	return names
}

func (s *steward) updateNode(what string, node *corev1.Node) error {
	return s.writes.Do(writes.Write{Kind: "Node", What: what, Object: node, Do: updating(s.client.CoreV1().Nodes(), node)})
}

func (s *steward) deleteNode(node *corev1.Node) error {
	return s.remove("Node", s.client.CoreV1().Nodes(), node)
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
	if condition.Type == "" && time.Since(node.CreationTimestamp.Time) > time.Minute {
		report.Why = "its kubelet has written no status"
	}
	if i := slices.IndexFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
	}); i >= 0 {
		if key := node.Spec.Taints[i].Key; report.Ready && time.Since(condition.LastTransitionTime.Time) > time.Minute {
			report.Why = fmt.Sprintf("it keeps the taint %s, though its kubelet is well. `kubectl taint node %s %[1]s-` removes that, or says what refuses it", key, node.Name)
		}
		report.Ready = false
	}
	for _, text := range node.Spec.PodCIDRs {
		if block, err := netip.ParsePrefix(text); err == nil {
			report.PodCIDRs = append(report.PodCIDRs, block)
		}
	}
	return report
}
