package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

// inside returns what the steward keeps on Nodes and in storage.
func (c *Cluster) inside() protocol.Inside {
	inside := protocol.Inside{NoLocalStorage: c.cluster.InEffect().Storage.Local == api.ProviderNone}
	copied := CopiedLabels(c.cluster.InEffect())
	for _, group := range c.cluster.InEffect().Groups() {
		if len(group.NodeLabels) > 0 || len(group.Taints) > 0 {
			put(&inside.Groups, group.Name, protocol.GroupMarks{Labels: group.NodeLabels, Taints: group.Taints})
		}
		if scale := group.Autoscale; scale != nil {
			put(&inside.Autoscale, group.Name, protocol.Autoscale{Spare: group.Count - scale.Min, ShrinkAfter: scale.Patience(), Spread: cmp.Or(group.Spread, &api.Spread{}).Key})
		}
	}
	for _, claim := range c.allocation.Claims {
		host := record.Hosts.Get(c.view, claim.Host)
		if !claim.IsNode() || host == nil {
			continue
		}
		marks := protocol.HostMarks{Claim: claim.UID, Kept: claim.IsKept()}
		for _, key := range copied {
			if value, has := host.Labels[key]; has {
				put(&marks.Labels, key, value)
			}
		}
		put(&inside.Hosts, claim.Host, marks)
	}
	return inside
}

// CopiedLabels returns the keys of a Host's labels that go on its Node.
func CopiedLabels(spec *api.ClusterSpec) []string {
	copied := []string{corev1.LabelTopologyRegion, corev1.LabelTopologyZone}
	for _, group := range spec.Groups() {
		if spread := group.Spread; spread != nil && !api.IsReservedNodeKey(spread.Key) && !slices.Contains(copied, spread.Key) {
			copied = append(copied, spread.Key)
		}
	}
	return copied
}
