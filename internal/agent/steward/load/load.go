// Package load works out what a cluster's pods ask of its groups with autoscale: which pods wait for a host, and which nodes are needless.
// It does no I/O.
package load

import (
	"cmp"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/resource"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/protocol"
)

const (
	// settling outlasts the longest backoff of a pod in the scheduler, which is 10 s.
	settling = 12 * time.Second
	// toldFor is long enough for a manager to see that a pod was placed.
	toldFor = 10 * time.Minute
	// expendable is the priority below which a pod neither gets a host nor keeps one.
	expendable = -10
)

// Cluster is a snapshot of one.
type Cluster struct {
	Inside     protocol.Inside
	Nodes      []*corev1.Node
	Pods       []*corev1.Pod
	DaemonSets []*appsv1.DaemonSet
	Budgets    []*policyv1.PodDisruptionBudget
	Volumes    []*corev1.PersistentVolume
	// HoldData are the nodes that a volume is tied to, and Departing those that are being emptied.
	HoldData, Departing map[string]bool
}

// Surveyor remembers since when nodes have been as they are, by its own clock. A new one waits afresh.
type Surveyor struct {
	// readySince is zero for a node that was Ready from the first.
	readySince, needlessSince map[string]time.Time
	// waited has when each pod was last pending, and placedAt when one of a kind then got a node.
	waited   map[types.UID]time.Time
	placedAt map[string]time.Time
}

// node is a Node that is Ready, with what runs on it.
type node struct {
	*corev1.Node
	group string
	// scales is true for one of a group with autoscale, and open for one that may get further pods.
	scales, open bool
	room         protocol.Amounts
	// pods leave out those of DaemonSets, which come and go with the node.
	pods, daemons []*corev1.Pod
}

type survey struct {
	*Cluster
	// nodes are in the order of their age, the newest first.
	nodes []*node
	// tied has the node affinity of bound volumes, by their claims' namespace/name.
	tied map[string]corev1.NodeSelector
}

// Survey returns the Load now.
func (s *Surveyor) Survey(cluster *Cluster, now time.Time) *protocol.Load {
	v, load := newSurvey(cluster), &protocol.Load{}
	ready := map[string]time.Time{}
	for _, n := range v.nodes {
		since, known := s.readySince[n.Name]
		if !known && (s.readySince != nil || now.Sub(n.CreationTimestamp.Time).Abs() < time.Minute) {
			since = now
		}
		ready[n.Name], load.Settling = since, load.Settling || n.scales && now.Sub(since) < settling
	}
	s.readySince = ready
	if load.Pending = v.demands(); len(load.Pending) > 0 {
		load.Groups = v.models(load.Pending)
	}
	if s.waited == nil {
		s.waited, s.placedAt = map[types.UID]time.Time{}, map[string]time.Time{}
	}
	load.Placed = s.placed(v, load.Pending, now)
	// Without a pending pod there is nothing to settle, and a group may shrink.
	load.Settling = load.Settling && len(load.Pending) > 0
	needless := map[string]time.Time{}
	for _, n := range v.needless(s.needlessSince) {
		if needless[n.Name] = cmp.Or(s.needlessSince[n.Name], now); now.Sub(needless[n.Name]) >= cluster.Inside.Autoscale[n.group].ShrinkAfter {
			load.Needless = append(load.Needless, n.Name)
		}
	}
	s.needlessSince = needless
	return load
}

func newSurvey(cluster *Cluster) *survey {
	v, byName := &survey{Cluster: cluster, tied: map[string]corev1.NodeSelector{}}, map[string]*node{}
	for _, each := range cluster.Nodes {
		if !IsUsable(each) {
			continue
		}
		n := &node{Node: each, group: each.Labels[api.LabelGroup], room: protocol.AmountsOf(each.Status.Allocatable)}
		_, n.scales = cluster.Inside.Autoscale[n.group]
		n.open = !each.Spec.Unschedulable && !cluster.Departing[each.Name] && !cluster.Inside.Hosts[each.Name].Kept
		v.nodes, byName[each.Name] = append(v.nodes, n), n
	}
	slices.SortFunc(v.nodes, func(a, b *node) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(b.Name, a.Name))
	})
	for _, pod := range cluster.Pods {
		n := byName[pod.Spec.NodeName]
		switch {
		case n == nil || HasEnded(pod) || isExpendable(pod):
			continue
		case IsDaemon(pod):
			n.daemons = append(n.daemons, pod)
		default:
			n.pods = append(n.pods, pod)
		}
		n.room.Add(requestsOf(pod), -1)
	}
	for _, volume := range cluster.Volumes {
		if claim, affinity := volume.Spec.ClaimRef, volume.Spec.NodeAffinity; claim != nil && affinity != nil && affinity.Required != nil && volume.Status.Phase == corev1.VolumeBound {
			v.tied[claim.Namespace+"/"+claim.Name] = *affinity.Required
		}
	}
	return v
}

// IsUsable reports whether the scheduler takes a node for Ready.
func IsUsable(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}) && !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeNotReady })
}

// HasEnded reports whether nothing of a pod runs any more.
func HasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// IsDaemon reports whether a pod belongs to its node.
func IsDaemon(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node")
}

func isExpendable(pod *corev1.Pod) bool {
	return pod.Spec.Priority != nil && *pod.Spec.Priority < expendable
}

func requestsOf(pod *corev1.Pod) protocol.Amounts {
	requests := protocol.AmountsOf(resource.PodRequests(pod, resource.PodResourcesOptions{}))
	requests[corev1.ResourcePods] = 1
	return requests
}

func claimsOf(pod *corev1.Pod) (keys []string) {
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			keys = append(keys, pod.Namespace+"/"+claim.ClaimName)
		}
	}
	return keys
}

func (v *survey) selectorsOf(pod *corev1.Pod) []corev1.NodeSelector {
	selectors := fit.SelectorsOf(&pod.Spec)
	for _, claim := range claimsOf(pod) {
		if affinity, isTied := v.tied[claim]; isTied {
			selectors = append(selectors, affinity)
		}
	}
	return selectors
}

// models describes each group's next node, as far as some pending pods ask.
func (v *survey) models(pending []protocol.Demand) map[string]protocol.NodeModel {
	asked := map[string]bool{}
	for _, demand := range pending {
		for _, selector := range demand.Selectors {
			for _, term := range selector.NodeSelectorTerms {
				for _, requirement := range term.MatchExpressions {
					asked[requirement.Key] = true
				}
			}
		}
	}
	models := map[string]protocol.NodeModel{}
	for group := range v.Inside.Autoscale {
		model, next := protocol.NodeModel{Overhead: protocol.Amounts{}}, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{}}}
		for _, n := range v.nodes {
			if n.group != group {
				continue
			}
			has := protocol.AmountsOf(n.Status.Allocatable)
			if model.Extended == nil {
				model.Extended, next.Labels = has, maps.Clone(n.Labels)
			}
			for name, amount := range model.Extended {
				model.Extended[name] = min(amount, has[name])
			}
			maps.DeleteFunc(next.Labels, func(key, value string) bool { return n.Labels[key] != value })
		}
		fit.InGroup(next, group, v.Inside.Groups[group].Labels, v.Inside.Groups[group].Taints)
		for _, set := range v.DaemonSets {
			if spec := set.Spec.Template.Spec; fit.NewRules(fit.SelectorsOf(&spec), spec.Tolerations).Admit(next) {
				model.Overhead.Add(requestsOf(&corev1.Pod{Spec: spec}), 1)
			}
		}
		maps.DeleteFunc(model.Extended, func(name corev1.ResourceName, _ int64) bool {
			return !slices.ContainsFunc(pending, func(d protocol.Demand) bool { return d.Requests[name] > 0 }) ||
				name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourcePods
		})
		maps.DeleteFunc(next.Labels, func(key, _ string) bool { return !asked[key] })
		model.Labels = next.Labels
		models[group] = model
	}
	return models
}
