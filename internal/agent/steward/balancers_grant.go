package steward

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/gateway/tenant"
	"github.com/muster/muster/internal/protocol"
)

// portRefused is the reason of the event and of the condition on a Service that does not get all of its ports.
const portRefused = "PortRefused"

// grant is what one LoadBalancer Service gets.
type grant struct {
	service   *corev1.Service
	addresses []netip.Addr
	granted   []protocol.Port
	refusals  []string
}

// grantPorts shares out the front's ports. A Service keeps those that it has, and a free one goes to the oldest that asks.
func grantPorts(services []*corev1.Service, node *protocol.Node) []grant {
	slices.SortFunc(services, func(a, b *corev1.Service) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	grants := make([]grant, len(services))
	owners := map[protocol.Port]*corev1.Service{}
	for i, service := range services {
		grants[i] = grant{service: service, addresses: addressesFor(service, node)}
		for _, port := range service.Spec.Ports {
			if tenant.IsGranted(service, port) && owners[frontPort(port)] == nil && len(grants[i].addresses) > 0 {
				owners[frontPort(port)] = service
			}
		}
	}
	for i := range grants {
		g := &grants[i]
		for _, port := range g.service.Spec.Ports {
			wanted := frontPort(port)
			if why := g.obstacle(wanted, owners[wanted], node); why != "" {
				g.refusals = append(g.refusals, fmt.Sprintf("port %d/%s %s", wanted.Number, wanted.Protocol, why))
			} else {
				owners[wanted], g.granted = g.service, append(g.granted, wanted)
			}
		}
	}
	return grants
}

func frontPort(port corev1.ServicePort) protocol.Port {
	return protocol.Port{Number: uint16(port.Port), Protocol: api.Protocol(port.Protocol)}
}

func (g *grant) obstacle(port protocol.Port, owner *corev1.Service, node *protocol.Node) string {
	switch taker := node.Front.Taken(port, node.Network.APIPort); {
	case len(g.addresses) == 0:
		return "has no address, since the cluster's is of another IP family: change spec.ipFamilies"
	case port.Protocol != api.TCP && port.Protocol != api.UDP:
		return "is not forwarded: use TCP or UDP"
	case taker != "":
		return fmt.Sprintf("is taken by %s: choose another", taker)
	case owner != nil && owner != g.service:
		return fmt.Sprintf("is taken by Service %s/%s: choose another", owner.Namespace, owner.Name)
	}
	return ""
}

// addressesFor returns the front's addresses in a Service's IP families.
func addressesFor(service *corev1.Service, node *protocol.Node) []netip.Addr {
	addresses := []netip.Addr{node.Front.Address}
	if !node.Front.Address.IsValid() {
		addresses = nil
		for _, peer := range node.Peers {
			for _, own := range peer.Addresses {
				if node.Front.IsCandidate(peer.Name) {
					addresses = append(addresses, own.Addr())
				}
			}
		}
	}
	return slices.DeleteFunc(addresses, func(address netip.Addr) bool {
		return !slices.ContainsFunc(service.Spec.IPFamilies, func(f corev1.IPFamily) bool { return (f == corev1.IPv4Protocol) == address.Is4() })
	})
}

// writeTo gives a Service that has no port no address either, so that it shows as pending.
func (g *grant) writeTo(status *corev1.ServiceStatus) {
	var ports []corev1.PortStatus
	for _, port := range g.granted {
		ports = append(ports, corev1.PortStatus{Port: int32(port.Number), Protocol: corev1.Protocol(port.Protocol)})
	}
	status.LoadBalancer.Ingress = nil
	for _, address := range g.addresses {
		if len(ports) > 0 {
			// With any other mode, kube-proxy would answer for the address inside the cluster, and refuse its other ports.
			status.LoadBalancer.Ingress = append(status.LoadBalancer.Ingress,
				corev1.LoadBalancerIngress{IP: address.String(), IPMode: new(corev1.LoadBalancerIPModeProxy), Ports: ports})
		}
	}
	if len(g.refusals) == 0 {
		meta.RemoveStatusCondition(&status.Conditions, corev1.LoadBalancerPortsError)
		return
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: corev1.LoadBalancerPortsError, Status: metav1.ConditionTrue, Reason: portRefused, Message: g.message(),
	})
}

func (g *grant) message() string {
	const most = 10
	if more := len(g.refusals) - most; more > 0 {
		return fmt.Sprintf("%s; and %d more", strings.Join(g.refusals[:most], "; "), more)
	}
	return strings.Join(g.refusals, "; ")
}

// event is named after what it says, so that saying it again makes no second one.
func (g *grant) event() *corev1.Event {
	service, now := g.service, metav1.Now()
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%.8x", service.Name, sha256.Sum256(fmt.Append(nil, service.UID, g.message())))},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Service", Namespace: service.Namespace, Name: service.Name, UID: service.UID,
		},
		Type: corev1.EventTypeWarning, Reason: portRefused, Message: g.message(),
		Source: corev1.EventSource{Component: fieldManager}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}
