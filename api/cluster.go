package api

import (
	"cmp"
	"slices"
	"strings"
	"time"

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

// InEffect returns the spec that the cluster runs by.
func (c *Cluster) InEffect() *ClusterSpec { return cmp.Or(c.Status.EffectiveSpec, &c.Spec) }

// AwaitsTemplate is true for a new cluster until it has a revision of its template. It holds nothing meanwhile.
func (c *Cluster) AwaitsTemplate() bool {
	return c.Spec.Template != "" && c.Status.EffectiveSpec == nil
}

// Declared returns the cluster with only that part of its status which says what it is to be.
func (c *Cluster) Declared() *Cluster {
	declared := &Cluster{TypeMeta: c.TypeMeta, ObjectMeta: c.ObjectMeta, Spec: c.Spec, Status: ClusterStatus{EffectiveSpec: c.Status.EffectiveSpec}}
	if c.Status.Template != nil {
		declared.Status.Template = new(*c.Status.Template)
		declared.Status.Template.Move = ""
	}
	return declared
}

// Worker returns the group of workers that has a name, or nil.
func (s *ClusterSpec) Worker(name string) *WorkerGroup {
	if i := slices.IndexFunc(s.Workers, func(g WorkerGroup) bool { return g.Name == name }); i >= 0 {
		return &s.Workers[i]
	}
	return nil
}

// Autoscales reports whether any group has autoscale.
func (s *ClusterSpec) Autoscales() bool {
	return slices.ContainsFunc(s.Workers, func(g WorkerGroup) bool { return g.Autoscale != nil })
}

// Patience returns shrinkAfter, or its default.
func (a *Autoscale) Patience() time.Duration { return cmp.Or(a.ShrinkAfter.Duration, 10*time.Minute) }

// IssuersPath, followed by a Cluster's UID, is where the managers serve the issuer that it publishes.
const IssuersPath = "/issuers/"

// Issuer returns the URL of the cluster's published service-account issuer, or "".
func (c *Cluster) Issuer() string {
	if at := c.InEffect().ServiceAccounts.PublishAt; at != "" {
		return strings.TrimSuffix(at, "/") + IssuersPath + string(c.UID)
	}
	return ""
}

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
