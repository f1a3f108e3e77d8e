package load

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/protocol"
)

// These are Cluster Autoscaler's annotations, which charts and users know.
const (
	safeToEvict       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	safeLocalVolumes  = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
	scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
)

// mostTried bounds the nodes whose pods one survey tries to put elsewhere.
const mostTried = 2 * protocol.MaxGrowth

// Unevictable says why a pod must not be evicted only to give its host back, or returns "".
func Unevictable(pod *corev1.Pod) string {
	switch said := pod.Annotations[safeToEvict]; {
	case said == "true" || HasEnded(pod) || pod.DeletionTimestamp != nil || isExpendable(pod):
		return ""
	case said == "false":
		return "has the annotation " + safeToEvict + "=false"
	case metav1.GetControllerOf(pod) == nil:
		return "has no controller that would make it again"
	}
	for _, volume := range pod.Spec.Volumes {
		isLocal := volume.HostPath != nil || volume.EmptyDir != nil && volume.EmptyDir.Medium != corev1.StorageMediumMemory
		if isLocal && !slices.Contains(strings.Split(strings.ReplaceAll(pod.Annotations[safeLocalVolumes], " ", ""), ","), volume.Name) {
			return "has data in its volume " + volume.Name
		}
	}
	return ""
}

// needless returns nodes whose pods request less than half of them, may be evicted, and together fit on the others.
// Those that were needless before come first, so that their time runs on. It uses up the survey.
func (v *survey) needless(before map[string]time.Time) (found []*node) {
	candidates := slices.DeleteFunc(slices.Clone(v.nodes), func(n *node) bool {
		return !n.scales || !n.open || v.HoldData[n.Name] || n.Annotations[scaleDownDisabled] == "true" || n.isBusy() ||
			slices.ContainsFunc(n.pods, func(pod *corev1.Pod) bool { return Unevictable(pod) != "" || !v.budgetsAllow(pod) })
	})
	never := time.Unix(1<<40, 0)
	slices.SortStableFunc(candidates, func(a, b *node) int {
		return cmp.Or(cmp.Or(before[a.Name], never).Compare(cmp.Or(before[b.Name], never)), cmp.Compare(len(a.pods), len(b.pods)))
	})
	given, receivers := map[string]int32{}, map[*node]bool{}
	for _, n := range candidates[:min(len(candidates), mostTried)] {
		if len(found) < protocol.MaxGrowth && given[n.group] < v.Inside.Autoscale[n.group].Spare && !receivers[n] && !v.keepsSpread(n) && v.moveFrom(n, receivers) {
			found, given[n.group] = append(found, n), given[n.group]+1
		}
	}
	return found
}

func (n *node) isBusy() bool {
	used := protocol.Amounts{}
	for _, pod := range n.pods {
		used.Add(requestsOf(pod), 1)
	}
	has := protocol.AmountsOf(n.Status.Allocatable)
	for name, amount := range used {
		if 2*amount >= has[name] {
			return true
		}
	}
	return false
}

func (v *survey) budgetsAllow(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(v.Budgets, func(budget *policyv1.PodDisruptionBudget) bool {
		return budget.Namespace == pod.Namespace && budget.Status.DisruptionsAllowed < 1 && selects(budget.Spec.Selector, pod)
	})
}

func selects(selector *metav1.LabelSelector, pod *corev1.Pod) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err != nil || parsed.Matches(labels.Set(pod.Labels))
}

// keepsSpread reports whether a node is its group's last in its domain, while another domain has several.
func (v *survey) keepsSpread(n *node) bool {
	key, counts := v.Inside.Autoscale[n.group].Spread, map[string]int{}
	for _, other := range v.nodes {
		if other.group == n.group && other.open {
			counts[other.Labels[key]]++
		}
	}
	return key != "" && counts[n.Labels[key]] == 1 && slices.Max(slices.Collect(maps.Values(counts))) > 1
}

// moveFrom puts all of a node's pods on others and closes it, or else changes nothing.
func (v *survey) moveFrom(from *node, receivers map[*node]bool) bool {
	var taken []*node
	for _, pod := range from.pods {
		rules, requests := fit.NewRules(v.selectorsOf(pod), pod.Spec.Tolerations), requestsOf(pod)
		var to *node
		// The oldest nodes are filled first, since the newest leave first.
		for _, n := range slices.Backward(v.nodes) {
			if n != from && n.open && n.room.Holds(requests, 1) > 0 && rules.Admit(n.Node) && v.suitsNeighbours(pod, from, n) {
				to = n
				break
			}
		}
		if to == nil {
			for _, n := range taken {
				n.room.Add(requestsOf(n.pods[len(n.pods)-1]), 1)
				n.pods = n.pods[:len(n.pods)-1]
			}
			return false
		}
		to.room.Add(requests, -1)
		to.pods, taken = append(to.pods, pod), append(taken, to)
	}
	for _, n := range taken {
		receivers[n] = true
	}
	from.open, from.pods = false, nil
	return true
}

// suitsNeighbours judges the rules between pods, and errs towards no: a pod that has any stays within its domains,
// unless the rule is anti-affinity between nodes.
func (v *survey) suitsNeighbours(pod *corev1.Pod, from, to *node) bool {
	staysWithin := func(key string) bool { return from.Labels[key] == to.Labels[key] }
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil &&
		slices.ContainsFunc(affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(t corev1.PodAffinityTerm) bool { return !staysWithin(t.TopologyKey) }) {
		return false
	}
	for _, spread := range pod.Spec.TopologySpreadConstraints {
		if spread.WhenUnsatisfiable == corev1.DoNotSchedule && !staysWithin(spread.TopologyKey) {
			return false
		}
	}
	if len(pod.Spec.ResourceClaims) > 0 || slices.ContainsFunc(antiAffinityOf(pod), func(t corev1.PodAffinityTerm) bool {
		return t.TopologyKey != corev1.LabelHostname && !staysWithin(t.TopologyKey)
	}) {
		return false
	}
	ports := hostPortsOf(pod)
	repels := func(a, b *corev1.Pod) bool {
		return slices.ContainsFunc(antiAffinityOf(a), func(t corev1.PodAffinityTerm) bool { return selects(t.LabelSelector, b) })
	}
	return !slices.ContainsFunc(slices.Concat(to.pods, to.daemons), func(other *corev1.Pod) bool {
		return repels(pod, other) || repels(other, pod) || slices.ContainsFunc(hostPortsOf(other), func(port int32) bool { return slices.Contains(ports, port) })
	})
}
