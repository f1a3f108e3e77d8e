package load

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/muster/muster/internal/protocol"
)

// IsUnschedulable reports whether the scheduler has found no node for a pod, nor any pod to preempt.
func IsUnschedulable(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && pod.Status.NominatedNodeName == "" &&
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable
		})
}

// demands puts the pending pods together by their kinds. Beyond the limit the oldest are left out, so that none which never fits hides a new one.
func (v *survey) demands() (demands []protocol.Demand) {
	pending := slices.DeleteFunc(slices.Clone(v.Pods), func(pod *corev1.Pod) bool { return !IsUnschedulable(pod) || IsDaemon(pod) || isExpendable(pod) })
	slices.SortFunc(pending, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(scheduling.PodPriority(b), scheduling.PodPriority(a)), b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Namespace, b.Namespace))
	})
	places := map[string]int{}
	for _, pod := range pending {
		key := kindOf(pod)
		if i, known := places[key]; known {
			demands[i].Count, demands[i].Pod = demands[i].Count+1, nameOf(pod)
			continue
		}
		demand := protocol.Demand{Key: key, Pod: nameOf(pod), Count: 1, Requests: requestsOf(pod), Selectors: v.selectorsOf(pod), Tolerations: pod.Spec.Tolerations, Alone: needsOwnNode(pod)}
		if encoded, _ := json.Marshal([]any{demand.Selectors, demand.Tolerations}); len(encoded) <= protocol.MaxDemandBytes && len(demands) < protocol.MaxDemands {
			places[key], demands = len(demands), append(demands, demand)
		}
	}
	newest := slices.DeleteFunc(slices.Clone(v.nodes), func(n *node) bool { return !n.scales || len(demands) == 0 })
	for _, n := range newest[:min(len(newest), protocol.MaxGrowth)] {
		runs := map[string]bool{}
		for _, pod := range n.pods {
			runs[kindOf(pod)] = true
		}
		for i := range demands {
			if demand := &demands[i]; runs[demand.Key] {
				demand.On = append(demand.On, n.Name)
			} else if len(n.pods) == 0 || n.room.Holds(demand.Requests, 1) > 0 {
				demand.Unused = append(demand.Unused, n.Name)
			} else if !n.isBusy() {
				demand.Crowded = append(demand.Crowded, n.Name)
			}
		}
	}
	return demands
}

// placed returns the kinds of pod that have got a node after waiting. That may be long after the node was Ready, as with a device plugin.
func (s *Surveyor) placed(v *survey, pending []protocol.Demand, now time.Time) (keys []string) {
	for _, n := range v.nodes {
		for _, pod := range n.pods {
			if n.scales && !s.waited[pod.UID].IsZero() && len(s.placedAt) < protocol.MaxGrowth {
				s.placedAt[kindOf(pod)] = now
				delete(s.waited, pod.UID)
			}
		}
	}
	for _, pod := range v.Pods {
		if IsUnschedulable(pod) {
			s.waited[pod.UID] = now
		}
	}
	maps.DeleteFunc(s.waited, func(_ types.UID, last time.Time) bool { return now.Sub(last) > toldFor })
	// One that has run is told for the whole time, though it may have ended.
	maps.DeleteFunc(s.placedAt, func(key string, at time.Time) bool {
		return now.Sub(at) > toldFor || slices.ContainsFunc(pending, func(demand protocol.Demand) bool { return demand.Key == key })
	})
	return slices.Sorted(maps.Keys(s.placedAt))
}

// kindOf is the same for pods that the scheduler treats alike, such as a pod and the one that its controller makes in its place.
func kindOf(pod *corev1.Pod) string {
	spec := &pod.Spec
	parts := []any{pod.Namespace, requestsOf(pod), spec.NodeSelector, spec.Affinity, spec.Tolerations, spec.TopologySpreadConstraints, spec.ResourceClaims, hostPortsOf(pod)}
	return protocol.DigestOf(append(parts, claimsOf(pod)))
}

func hostPortsOf(pod *corev1.Pod) (ports []int32) {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.HostPort != 0 {
				ports = append(ports, port.HostPort)
			}
		}
	}
	return ports
}

func antiAffinityOf(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		return affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

func needsOwnNode(pod *corev1.Pod) bool {
	return len(hostPortsOf(pod)) > 0 || slices.ContainsFunc(antiAffinityOf(pod), func(term corev1.PodAffinityTerm) bool { return selects(term.LabelSelector, pod) })
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }
