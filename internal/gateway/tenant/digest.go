package tenant

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// IsBalanced reports whether it falls to the gateways to be a Service's load balancer.
func IsBalanced(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeLoadBalancer && ptr.Deref(service.Spec.LoadBalancerClass, protocol.BalancerClass) == protocol.BalancerClass
}

// IsGranted reports whether a Service's status says that it has a port of the front.
func IsGranted(service *corev1.Service, port corev1.ServicePort) bool {
	return slices.ContainsFunc(service.Status.LoadBalancer.Ingress, func(ingress corev1.LoadBalancerIngress) bool {
		return slices.Contains(ingress.Ports, corev1.PortStatus{Port: port.Port, Protocol: port.Protocol})
	})
}

// OwnAddresses returns those that a Service's status says it has to itself.
func OwnAddresses(service *corev1.Service) (addresses []netip.Addr) {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if address, err := netip.ParseAddr(ingress.IP); err == nil && IsBalanced(service) && ptr.Deref(ingress.IPMode, "") == corev1.LoadBalancerIPModeVIP {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// isOfApp reports whether the steward has made a Service for an App, with node ports for the gateways' sake.
func isOfApp(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeNodePort && service.Labels[protocol.LabelAppUID] != ""
}

func digest(self string, services []*corev1.Service, endpoints []*discoveryv1.EndpointSlice, nodes []*corev1.Node) *State {
	slicesOf := map[[2]string][]*discoveryv1.EndpointSlice{}
	for _, slice := range endpoints {
		owner := [2]string{slice.Namespace, slice.Labels[discoveryv1.LabelServiceName]}
		slicesOf[owner] = append(slicesOf[owner], slice)
	}
	state := &State{}
	for _, service := range services {
		state.Services = append(state.Services, digestService(service, slicesOf[[2]string{service.Namespace, service.Name}]))
	}
	slices.SortFunc(state.Services, func(a, b Service) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, node := range nodes {
		if !slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}) {
			state.Unready = append(state.Unready, node.Name)
		}
		if node.Spec.Unschedulable {
			state.Cordoned = append(state.Cordoned, node.Name)
		}
		if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; excluded {
			state.Excluded = append(state.Excluded, node.Name)
		}
		if node.Name == self {
			state.Zone = node.Labels[corev1.LabelTopologyZone]
		}
	}
	for _, names := range []*[]string{&state.Unready, &state.Cordoned, &state.Excluded} {
		slices.Sort(*names)
		*names = slices.Compact(*names)
	}
	return state
}

func digestService(service *corev1.Service, endpoints []*discoveryv1.EndpointSlice) Service {
	s := Service{
		Namespace: service.Namespace, Name: service.Name, Addresses: OwnAddresses(service), OfApp: isOfApp(service),
		Local: service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal, Prefers: ptr.Deref(service.Spec.TrafficDistribution, ""),
		Sticky: service.Spec.SessionAffinity == corev1.ServiceAffinityClientIP,
	}
	if IsBalanced(service) {
		s.Sources, _ = SourcesOf(service)
	}
	for _, port := range service.Spec.Ports {
		if port.Protocol == corev1.ProtocolTCP || port.Protocol == corev1.ProtocolUDP {
			ready, ending := endpointsOf(port.Name, endpoints)
			if len(ready) == 0 {
				// As kube-proxy does.
				ready = ending
			}
			s.Ports = append(s.Ports, Port{
				Name: port.Name, Protocol: api.Protocol(port.Protocol), Number: uint16(port.Port), NodePort: uint16(port.NodePort),
				Granted: IsBalanced(service) && IsGranted(service, port), Endpoints: ready, Ending: ending,
			})
		} else if port.NodePort != 0 {
			s.SCTPNodePorts = append(s.SCTPNodePorts, uint16(port.NodePort))
		}
	}
	return s
}

// SourcesOf returns, unless nil, the only clients that a Service admits. A range that it cannot read admits nobody.
func SourcesOf(service *corev1.Service) (sources []netip.Prefix, unread []string) {
	ranges := service.Spec.LoadBalancerSourceRanges
	if annotated := strings.TrimSpace(service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]); len(ranges) == 0 && annotated != "" {
		ranges = strings.Split(annotated, ",")
	}
	if len(ranges) == 0 {
		return nil, nil
	}
	sources = []netip.Prefix{}
	for _, text := range ranges {
		if prefix, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil && !prefix.Addr().Is4In6() {
			sources = append(sources, prefix.Masked())
		} else {
			unread = append(unread, text)
		}
	}
	return sources, unread
}

// endpointsOf returns the ready endpoints, and those that still serve while they end.
func endpointsOf(portName string, all []*discoveryv1.EndpointSlice) (ready, ending []Endpoint) {
	for _, slice := range all {
		i := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool { return ptr.Deref(p.Name, "") == portName && p.Port != nil })
		for _, endpoint := range slice.Endpoints {
			if i < 0 || len(endpoint.Addresses) == 0 {
				continue
			}
			address, err := netip.ParseAddr(endpoint.Addresses[0])
			found := Endpoint{netip.AddrPortFrom(address.Unmap(), uint16(*slice.Ports[i].Port)), ptr.Deref(endpoint.NodeName, ""), ptr.Deref(endpoint.Zone, "")}
			switch is := endpoint.Conditions; {
			case err != nil || address.Zone() != "" || !address.IsGlobalUnicast():
			case ptr.Deref(is.Ready, true):
				ready = append(ready, found)
			case ptr.Deref(is.Serving, false) && ptr.Deref(is.Terminating, false):
				ending = append(ending, found)
			}
		}
	}
	return sorted(ready), sorted(ending)
}

func sorted(endpoints []Endpoint) []Endpoint {
	slices.SortFunc(endpoints, func(a, b Endpoint) int { return cmp.Or(a.Address.Compare(b.Address), cmp.Compare(a.Node, b.Node)) })
	return slices.Compact(endpoints)
}
