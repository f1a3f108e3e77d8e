// Package fit judges, with the scheduler's own helpers, whether a node's labels and taints admit a pod.
// A steward asks that of the nodes that it has, and a manager of the hosts that could become one.
package fit

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/muster/muster/api"
)

// Rules are what a pod asks of a node, besides room.
type Rules struct {
	selectors   []*nodeaffinity.LazyErrorNodeSelector
	tolerations []corev1.Toleration
}

// SelectorsOf returns a pod's node selector and its required node affinity.
func SelectorsOf(pod *corev1.PodSpec) (selectors []corev1.NodeSelector) {
	var term corev1.NodeSelectorTerm
	for _, key := range slices.Sorted(maps.Keys(pod.NodeSelector)) {
		term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{pod.NodeSelector[key]}})
	}
	if len(term.MatchExpressions) > 0 {
		selectors = append(selectors, corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}})
	}
	if affinity := pod.Affinity; affinity != nil && affinity.NodeAffinity != nil && affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		selectors = append(selectors, *affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	return selectors
}

// NewRules takes selectors that must all match.
func NewRules(selectors []corev1.NodeSelector, tolerations []corev1.Toleration) Rules {
	rules := Rules{tolerations: tolerations}
	for i := range selectors {
		rules.selectors = append(rules.selectors, nodeaffinity.NewLazyErrorNodeSelector(&selectors[i]))
	}
	return rules
}

// Admit is false for a selector that cannot be read, as it is for the scheduler.
func (r Rules) Admit(node *corev1.Node) bool {
	for _, selector := range r.selectors {
		if matches, _ := selector.Match(node); !matches {
			return false
		}
	}
	_, repelled := scheduling.FindMatchingUntoleratedTaint(klog.Logger{}, node.Spec.Taints, r.tolerations, func(taint *corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule
	}, false)
	return !repelled
}

// InGroup gives a Node, which must have labels, the marks of a group of workers.
func InGroup(node *corev1.Node, group string, labels map[string]string, taints []api.Taint) *corev1.Node {
	node.Labels[corev1.LabelOSStable], node.Labels[api.LabelGroup] = "linux", group
	maps.Copy(node.Labels, labels)
	for _, taint := range taints {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
	}
	return node
}
