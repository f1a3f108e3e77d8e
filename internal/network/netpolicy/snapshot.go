package netpolicy

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// snapshot is what policies are compiled from.
type snapshot struct {
	policies   []*networkingv1.NetworkPolicy
	namespaces []*corev1.Namespace
	pods       pods
}

type pods []*corev1.Pod

func (all pods) where(holds func(*corev1.Pod) bool) pods {
	return slices.DeleteFunc(slices.Clone(all), func(pod *corev1.Pod) bool { return !holds(pod) })
}

// onPodNetwork leaves out finished pods too: their addresses may have gone to others.
func onPodNetwork(pod *corev1.Pod) bool {
	return !pod.Spec.HostNetwork && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func (all pods) addresses(f family) (addresses []netip.Addr) {
	for _, pod := range all {
		for _, ip := range pod.Status.PodIPs {
			if address, err := netip.ParseAddr(ip.IP); err == nil && familyOf(address) == f {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}

// selectedBy returns the pods that one entry of a rule's from or to means, for a policy in the given namespace.
func (s snapshot) selectedBy(peer networkingv1.NetworkPolicyPeer, namespace string) pods {
	within := map[string]bool{namespace: true}
	if peer.NamespaceSelector != nil {
		selector := selectorOf(peer.NamespaceSelector)
		clear(within)
		for _, candidate := range s.namespaces {
			within[candidate.Name] = selector.Matches(labels.Set(candidate.Labels))
		}
	}
	selector := selectorOf(peer.PodSelector)
	return s.pods.where(func(pod *corev1.Pod) bool { return within[pod.Namespace] && selector.Matches(labels.Set(pod.Labels)) })
}

func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	if selector == nil {
		return labels.Everything()
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

// family is an IP family under its name in nftables.
type family string

var families = []family{"ip", "ip6"}

func familyOf(address netip.Addr) family {
	if address.Is4() {
		return "ip"
	}
	return "ip6"
}
