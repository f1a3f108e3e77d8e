package netpolicy

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster/muster/internal/network/nft"
	"github.com/muster/muster/internal/network/podnet"
)

// direction says which end of a connection is the node's own pod, in nftables' words.
type direction struct {
	kind             networkingv1.PolicyType
	own, other, link string
}

var (
	ingress = direction{networkingv1.PolicyTypeIngress, "daddr", "saddr", "oifname"}
	egress  = direction{networkingv1.PolicyTypeEgress, "saddr", "daddr", "iifname"}
)

// compile returns a node's table, which has no chains while no policy selects a pod there. Of what tenants write,
// only parsed addresses and numbers get into it. It sees forwarded packets, after Services are translated;
// what passes between a pod and its own node, probes and DNS included, is always allowed.
func compile(s snapshot, node string) nft.Table {
	s.pods = s.pods.where(onPodNetwork)
	local := s.pods.where(func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node })
	out, in := s.chain(egress, local), s.chain(ingress, local)
	if len(out.Rules)+len(in.Rules) == 0 {
		return nft.Table{Name: podnet.PolicyTable}
	}
	forward := nft.Chain{Name: "forward", Hook: "filter hook forward priority filter + 10"}
	forward.Add("ct state established,related accept")
	forward.Add("icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept")
	for _, f := range families {
		var itself []string
		for _, address := range local.addresses(f) {
			itself = append(itself, fmt.Sprintf("%[1]s . %[1]s", address))
		}
		if slices.Sort(itself); len(itself) > 0 {
			forward.Add("%[1]s saddr . %[1]s daddr { %s } accept", f, strings.Join(slices.Compact(itself), ", "))
		}
	}
	forward.Add("jump %s", out.Name)
	forward.Add("jump %s", in.Name)
	return nft.Table{Name: podnet.PolicyTable, Chains: []nft.Chain{out, in, forward}}
}

// chain returns from what some policy allows, and drops all else of the pods that any policy selects.
func (s snapshot) chain(d direction, local pods) nft.Chain {
	c := nft.Chain{Name: strings.ToLower(string(d.kind))}
	var isolated pods
	for _, policy := range s.policies {
		selector := selectorOf(&policy.Spec.PodSelector)
		own := local.where(func(pod *corev1.Pod) bool {
			return pod.Namespace == policy.Namespace && selector.Matches(labels.Set(pod.Labels))
		})
		if len(own) == 0 || !slices.Contains(policy.Spec.PolicyTypes, d.kind) {
			continue
		}
		isolated = append(isolated, own...)
		for _, r := range rulesOf(policy, d) {
			for _, match := range s.matches(r, d, own) {
				c.Add("%s return", match)
			}
		}
	}
	slices.Sort(c.Rules)
	c.Rules = slices.Compact(c.Rules)

	// A pod runs before the API knows its address. While one that must be isolated may be in that state,
	// every address on the bridge that the API does not know yet is shut.
	starting := slices.ContainsFunc(isolated, func(pod *corev1.Pod) bool { return len(pod.Status.PodIPs) == 0 })
	for _, f := range families {
		if addresses := isolated.addresses(f); len(addresses) > 0 {
			c.Add("%s %s %s drop", f, d.own, nft.Set(addresses))
		}
		if known := local.addresses(f); starting && len(known) > 0 {
			c.Add("%s %s %s return", f, d.own, nft.Set(known))
		}
	}
	if starting {
		c.Add("%s %q drop", d.link, podnet.Bridge)
	}
	return c
}
