package steward

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

const controlPlaneRole = "node-role.kubernetes.io/control-plane"

// newNode has what a kubelet would have given a Node that it registered itself.
func newNode(peer protocol.Peer) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name:        peer.Name,
		Labels:      map[string]string{corev1.LabelHostname: peer.Name, corev1.LabelOSStable: "linux"},
		Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
	}}
}

// shape sets what Muster owns on a Node.
func (s *steward) shape(node *corev1.Node, peer protocol.Peer) *corev1.Node {
	metav1.SetMetaDataLabel(&node.ObjectMeta, api.LabelGroup, peer.Group)
	s.mark(node, peer)
	if len(node.Spec.PodCIDRs) == 0 {
		for _, block := range peer.PodCIDRs {
			node.Spec.PodCIDRs = append(node.Spec.PodCIDRs, block.String())
		}
		node.Spec.PodCIDR = node.Spec.PodCIDRs[0]
	}
	if !peer.IsControlPlane() {
		return node
	}
	metav1.SetMetaDataLabel(&node.ObjectMeta, controlPlaneRole, "")
	isRole := func(taint corev1.Taint) bool { return taint.Key == controlPlaneRole }
	hasWorkers := len(s.node.Steward.Inside.Autoscale) > 0 ||
		slices.ContainsFunc(s.node.Peers, func(p protocol.Peer) bool { return !p.IsControlPlane() && !p.IsGateway() && !p.Leaving })
	if !hasWorkers {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isRole)
	} else if !slices.ContainsFunc(node.Spec.Taints, isRole) {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: controlPlaneRole, Effect: corev1.TaintEffectNoSchedule})
	}
	return node
}
