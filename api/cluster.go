package api

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ControlPlaneGroup is the name of the group that spec.controlPlane describes.
const ControlPlaneGroup = "control-plane"

// MaxClusterHosts is the most hosts, standbys included, that one cluster may hold.
const MaxClusterHosts = 1000

// Defaults that do not depend on the site. They are never written into a spec.
const (
	DefaultAPIPort      = 6443
	DefaultNodeMaskIPv4 = 24
	DefaultNodeMaskIPv6 = 64
)

// Groups returns every group under its name, the control plane first.
func (s *ClusterSpec) Groups() []WorkerGroup {
	groups := append([]WorkerGroup{{Name: ControlPlaneGroup, HostGroup: s.ControlPlane}}, s.Workers...)
	if s.Gateways.Count != 0 || s.Gateways.Standby != 0 {
		groups = append(groups, WorkerGroup{Name: GatewaysGroup, HostGroup: s.Gateways.HostGroup})
	}
	return groups
}

// APIPort returns the endpoint's port, or the default.
func (n *Network) APIPort() int32 { return cmp.Or(n.Endpoint.Port, DefaultAPIPort) }

// NodeMask returns the prefix lengths of a node's blocks, with defaults filled in.
func (n *Network) NodeMask() MaskSize {
	return MaskSize{
		IPv4: cmp.Or(n.NodeMaskSize.IPv4, DefaultNodeMaskIPv4),
		IPv6: cmp.Or(n.NodeMaskSize.IPv6, DefaultNodeMaskIPv6),
	}
}

// Blocker returns the condition that best says how the cluster stands: Ready unless that is true, and then RolledOut.
// It is empty before a manager has looked at the cluster.
func (c *Cluster) Blocker() metav1.Condition {
	var blocker metav1.Condition
	for _, conditionType := range []string{ClusterRolledOut, ClusterReady} {
		found := meta.FindStatusCondition(c.Status.Conditions, conditionType)
		if found != nil && (blocker.Status != metav1.ConditionFalse || found.Status != metav1.ConditionTrue) {
			blocker = *found
		}
	}
	return blocker
}
