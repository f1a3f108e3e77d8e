package netpolicy

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	netutils "k8s.io/utils/net"

	"github.com/muster/muster/internal/network/nft"
)

// rule is one entry of a policy's ingress or egress. No peers means all, and so does no ports.
type rule struct {
	namespace string
	peers     []networkingv1.NetworkPolicyPeer
	ports     []networkingv1.NetworkPolicyPort
}

func rulesOf(policy *networkingv1.NetworkPolicy, d direction) (rules []rule) {
	if d == ingress {
		for _, r := range policy.Spec.Ingress {
			rules = append(rules, rule{policy.Namespace, r.From, r.Ports})
		}
		return rules
	}
	for _, r := range policy.Spec.Egress {
		rules = append(rules, rule{policy.Namespace, r.To, r.Ports})
	}
	return rules
}

// matches returns nftables expressions that together match what a rule allows to or from the pods own.
func (s snapshot) matches(r rule, d direction, own pods) (matches []string) {
	servers := s.pods
	if d == ingress {
		servers = own
	}
	for _, f := range families {
		addresses := own.addresses(f)
		if len(addresses) == 0 {
			continue
		}
		ports := portMatches(r.ports, f, servers)
		for _, peer := range s.peerMatches(r, f, d) {
			for _, port := range ports {
				matches = append(matches, fmt.Sprintf("%s %s %s%s%s", f, d.own, nft.Set(addresses), peer, port))
			}
		}
	}
	return matches
}

func (s snapshot) peerMatches(r rule, f family, d direction) (matches []string) {
	if len(r.peers) == 0 {
		return []string{""}
	}
	var selected []netip.Addr
	for _, peer := range r.peers {
		if peer.IPBlock == nil {
			selected = append(selected, s.selectedBy(peer, r.namespace).addresses(f)...)
		} else if match, ok := blockMatch(peer.IPBlock, f, d); ok {
			matches = append(matches, match)
		}
	}
	if len(selected) > 0 {
		matches = append(matches, fmt.Sprintf(" %s %s %s", f, d.other, nft.Set(selected)))
	}
	return matches
}

// blockMatch allows nothing of a block that has a part of another family, or one that cannot be read.
func blockMatch(block *networkingv1.IPBlock, f family, d direction) (match string, ok bool) {
	operator := "=="
	for _, text := range append([]string{block.CIDR}, block.Except...) {
		// Kubernetes takes forms that netip refuses, such as leading zeros.
		_, network, err := netutils.ParseCIDRSloppy(text)
		if err != nil {
			return "", false
		}
		prefix, err := netip.ParsePrefix(network.String())
		if err != nil || familyOf(prefix.Addr()) != f {
			return "", false
		}
		match += fmt.Sprintf(" %s %s %s %s", f, d.other, operator, prefix)
		operator = "!="
	}
	return match, true
}

var protocols = map[corev1.Protocol]string{"": "tcp", corev1.ProtocolTCP: "tcp", corev1.ProtocolUDP: "udp", corev1.ProtocolSCTP: "sctp"}

// portMatches looks names up in servers, each of which may give a name another number.
func portMatches(ports []networkingv1.NetworkPolicyPort, f family, servers pods) (matches []string) {
	if len(ports) == 0 {
		return []string{""}
	}
	for _, port := range ports {
		protocol, known := protocols[*cmp.Or(port.Protocol, new(corev1.ProtocolTCP))]
		switch {
		case !known:
		case port.Port == nil:
			matches = append(matches, " meta l4proto "+protocol)
		case port.Port.Type == intstr.String:
			for number, named := range servers.byPortNumber(port.Port.StrVal, protocol) {
				if addresses := named.addresses(f); len(addresses) > 0 {
					matches = append(matches, fmt.Sprintf(" %s daddr %s %s dport %d", f, nft.Set(addresses), protocol, number))
				}
			}
		case port.EndPort != nil && *port.EndPort > port.Port.IntVal:
			matches = append(matches, fmt.Sprintf(" %s dport %d-%d", protocol, port.Port.IntVal, *port.EndPort))
		default:
			matches = append(matches, fmt.Sprintf(" %s dport %d", protocol, port.Port.IntVal))
		}
	}
	return matches
}

func (all pods) byPortNumber(name, protocol string) map[int32]pods {
	found := map[int32]pods{}
	for _, pod := range all {
		for _, container := range pod.Spec.Containers {
			i := slices.IndexFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.Name == name && protocols[p.Protocol] == protocol })
			if i >= 0 {
				number := container.Ports[i].ContainerPort
				found[number] = append(found[number], pod)
			}
		}
	}
	return found
}
