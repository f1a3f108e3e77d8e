package steward

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/gateway/tenant"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/text"
)

// Muster's annotations come first. MetalLB's are read too, so that Services which move here keep their addresses.
var (
	addressKeys = []string{api.AnnotationAddress, "metallb.io/loadBalancerIPs", "metallb.universe.tf/loadBalancerIPs"}
	poolKeys    = []string{api.AnnotationPool, "metallb.io/address-pool", "metallb.universe.tf/address-pool"}
)

// request is what a Service's spec asks of its load balancer.
type request struct {
	// needs names the fields that the shared address cannot honour. asks is set if one of them is an annotation of Muster's.
	needs []string
	asks  bool
	// pinned is set if the Service names the shared address.
	pinned bool
	wish   protocol.Wish
	// faults are the fields that no address would honour, each with a next step.
	faults []string
}

func readRequest(service *corev1.Service, node *protocol.Node) request {
	spec, shared := &service.Spec, addressesFor(service, node)
	r := request{wish: protocol.Wish{UID: string(service.UID), Service: nameOf(service)}}
	r.asks = service.Annotations[api.AnnotationAddress] != "" || service.Annotations[api.AnnotationPool] != ""
	named, by := r.readAddresses(service)
	if r.pinned = len(named) > 0 && !slices.ContainsFunc(named, func(a netip.Addr) bool { return !slices.Contains(shared, a) }); by != "" && !r.pinned {
		r.needs = append(r.needs, by)
	}
	if key, pool := firstOf(service, poolKeys); pool != "" {
		r.needs, r.wish.Pool = append(r.needs, key), pool
	}
	if spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
		r.needs = append(r.needs, "spec.externalTrafficPolicy: Local")
	}
	if node.Network.OwnCNI && slices.ContainsFunc(node.Peers, protocol.Peer.IsGateway) && slices.ContainsFunc(spec.Ports, func(p corev1.ServicePort) bool { return p.NodePort == 0 }) {
		r.needs = append(r.needs, "spec.allocateLoadBalancerNodePorts: false")
	}
	required := ptr.Deref(spec.IPFamilyPolicy, "") == corev1.IPFamilyPolicyRequireDualStack
	lacking := 0
	for i, family := range spec.IPFamilies {
		wish := protocol.FamilyWish{IPv6: family == corev1.IPv6Protocol}
		isOfFamily := func(a netip.Addr) bool { return a.Is6() == wish.IPv6 }
		wish.Named, wish.Had = firstWhere(named, isOfFamily), firstWhere(hadAddresses(service), isOfFamily)
		wish.Optional = i > 0 && !required && !wish.Named.IsValid()
		if r.wish.Families = append(r.wish.Families, wish); !slices.ContainsFunc(shared, isOfFamily) {
			lacking++
		}
	}
	if lacking == len(spec.IPFamilies) || lacking > 0 && required {
		r.needs = append(r.needs, "spec.ipFamilies")
	}
	r.check(service, named, by)
	return r
}

// readAddresses returns those that the Service names, and the field by which it does so or asks for any.
func (r *request) readAddresses(service *corev1.Service) (named []netip.Addr, by string) {
	by, list := firstOf(service, addressKeys)
	if field := strings.TrimSpace(service.Spec.LoadBalancerIP); field != "" && (list == "" || list == "own") {
		by, list = "spec.loadBalancerIP", field
	}
	if list == "" || list == "own" {
		return nil, by
	}
	for item := range strings.SplitSeq(list, ",") {
		address, err := netip.ParseAddr(strings.TrimSpace(item))
		if err != nil || address.Zone() != "" || address.Is4In6() || firstWhere(named, func(a netip.Addr) bool { return a.Is4() == address.Is4() }).IsValid() {
			r.faults = append(r.faults, fmt.Sprintf("%s is %.100q: write an IP address, or in the annotation %s own or one address of each IP family", by, list, api.AnnotationAddress))
			return nil, by
		}
		named = append(named, address)
	}
	if field, _ := netip.ParseAddr(strings.TrimSpace(service.Spec.LoadBalancerIP)); service.Spec.LoadBalancerIP != "" && !slices.Contains(named, field) {
		r.faults = append(r.faults, fmt.Sprintf("spec.loadBalancerIP and %s name different addresses: keep one", by))
	}
	return named, by
}

func (r *request) check(service *corev1.Service, named []netip.Addr, by string) {
	for _, address := range named {
		if !slices.ContainsFunc(r.wish.Families, func(f protocol.FamilyWish) bool { return f.Named == address }) {
			r.faults = append(r.faults, fmt.Sprintf("%s names %s, whose family is not in spec.ipFamilies: change one of them", by, address))
		}
	}
	if r.pinned && len(r.needs) > 0 {
		r.faults = append(r.faults, fmt.Sprintf("%s names the cluster's shared address, which cannot honour %s: name another, or none", by, text.List(r.needs)))
	}
	if _, unread := tenant.SourcesOf(service); len(unread) > 0 {
		r.faults = append(r.faults, fmt.Sprintf("loadBalancerSourceRanges has %.100q, which admits nobody: write a range such as 10.0.0.0/8", unread[0]))
	}
	if i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
		return p.Protocol != corev1.ProtocolTCP && p.Protocol != corev1.ProtocolUDP
	}); i >= 0 {
		r.faults = append(r.faults, fmt.Sprintf("spec.ports[%d].protocol is %s, which is not forwarded: use TCP or UDP", i, service.Spec.Ports[i].Protocol))
	}
}

func firstOf(service *corev1.Service, keys []string) (key, value string) {
	for _, key := range keys {
		if value := strings.TrimSpace(service.Annotations[key]); value != "" {
			return key, value
		}
	}
	return "", ""
}

func firstWhere(addresses []netip.Addr, fits func(netip.Addr) bool) netip.Addr {
	if i := slices.IndexFunc(addresses, fits); i >= 0 {
		return addresses[i]
	}
	return netip.Addr{}
}
