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
	"github.com/muster/muster/internal/text"
)

// addressCondition is on every LoadBalancer Service, and is true while the Service has all that it asks for.
const addressCondition = "muster.dev/AddressReady"

// formerCondition has, as its message, the addresses of a Service that has lost them to a refusal. It asks for them again.
const formerCondition = "muster.dev/FormerAddress"

// The reasons of addressCondition. All but the first three also make a warning event.
const (
	reasonShared  = "SharedAddress"
	reasonOwn     = "OwnAddress"
	reasonPending = "AddressPending"

	reasonKept    = "KeptOnSharedAddress"
	reasonRefused = "AddressRefused"
	reasonField   = "FieldRefused"
	reasonDark    = "NotAnnounced"
	// portRefused is also the reason of the condition LoadBalancerPortsError.
	portRefused = "PortRefused"
)

// verdict returns the condition's reason and message.
func (g *grant) verdict(node *protocol.Node) (reason, message string) {
	const moveOn = "Annotate it with " + api.AnnotationAddress + "=own to move it to an address of its own"
	switch hasOwn := len(g.answer.Addresses) > 0; {
	case g.kept && len(g.granted) > 0:
		return reasonKept, fmt.Sprintf("it keeps the cluster's shared address, which does not honour %s. %s", text.List(g.needs),
			cmp.Or(strings.Join(g.faults, "; "), g.answer.Refusal, moveOn))
	case len(g.faults) > 0:
		return reasonField, strings.Join(g.faults, "; ")
	case len(g.refusals) > 0 && g.wishes && g.answer.Refusal != "":
		return portRefused, fmt.Sprintf("%s, and it gets no address of its own: %s", g.portsMessage(), g.answer.Refusal)
	case len(g.refusals) > 0 && !g.wishes && g.pinned:
		return portRefused, g.portsMessage() + ". Choose another port, or name no address"
	case len(g.refusals) > 0 && !g.wishes:
		return portRefused, fmt.Sprintf("%s. %s, or choose another port", g.portsMessage(), moveOn)
	case g.wishes && g.answer.Refusal != "":
		return reasonRefused, fmt.Sprintf("%s needs an address of its own: %s", cmp.Or(text.List(g.needs), "it"), g.answer.Refusal)
	case hasOwn:
		return g.reach(node)
	case g.wishes:
		return reasonPending, fmt.Sprintf("waiting for a manager to give it an address of its own. If this lasts, see `muster describe cluster %s`", text.Ref(node.Cluster))
	}
	return reasonShared, "it has its ports on the cluster's shared address"
}

// reach tells of the ways in which an address can lead nowhere while pods are ready.
func (g *grant) reach(node *protocol.Node) (reason, message string) {
	message = "it has an address of its own"
	for _, own := range g.answer.Addresses {
		near, away := false, false
		for _, peer := range node.Peers {
			if isNear := peer.AddressLike(own.Address).Contains(own.Address); !peer.IsGateway() {
				near, away = near || isNear, away || !isNear
			}
		}
		switch {
		case own.BGP:
		case !near:
			return reasonDark, fmt.Sprintf("no node is left in the subnet of %s. Add one there, or name another address or Pool", own.Address)
		case away && g.service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal:
			message = fmt.Sprintf("%s is announced only by a node in its own subnet that has a ready pod. Run pods there, or use a Pool with announce: bgp", own.Address)
		}
	}
	return reasonOwn, message
}

// hadAddresses returns those that a Service has to itself, or last had.
func hadAddresses(service *corev1.Service) []netip.Addr {
	had := tenant.OwnAddresses(service)
	if former := meta.FindStatusCondition(service.Status.Conditions, formerCondition); former != nil && len(had) == 0 {
		for _, field := range strings.Fields(former.Message) {
			if address, err := netip.ParseAddr(field); err == nil {
				had = append(had, address)
			}
		}
	}
	return had
}

// remember keeps the addresses that a Service is without, and returns one that another has replaced.
func (g *grant) remember(status *corev1.ServiceStatus) (lost netip.Addr) {
	had, has := hadAddresses(g.service), tenant.OwnAddresses(&corev1.Service{Spec: g.service.Spec, Status: *status})
	if len(has) == 0 && len(had) > 0 && g.wishes {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{Type: formerCondition, Status: metav1.ConditionTrue, Reason: reasonRefused, Message: strings.Trim(fmt.Sprint(had), "[]")})
		return lost
	}
	meta.RemoveStatusCondition(&status.Conditions, formerCondition)
	return firstWhere(had, func(old netip.Addr) bool { return len(has) > 0 && !slices.Contains(has, old) })
}

// writeTo gives a Service that has no port no address either, so that it shows as pending. It returns the warning, if any.
func (g *grant) writeTo(status *corev1.ServiceStatus, node *protocol.Node) *corev1.Event {
	// One that waits for an answer keeps what it had, so that it can ask for the same again.
	if waits := g.wishes && len(g.answer.Addresses) == 0 && g.answer.Refusal == ""; !waits || len(tenant.OwnAddresses(g.service)) == 0 {
		status.LoadBalancer.Ingress = g.ingress()
	}
	reason, message := g.verdict(node)
	condition := metav1.Condition{Type: addressCondition, Status: metav1.ConditionFalse, Reason: reason, Message: message}
	if reason == reasonShared || reason == reasonOwn {
		condition.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&status.Conditions, condition)
	if len(g.refusals) == 0 || reason == reasonPending {
		meta.RemoveStatusCondition(&status.Conditions, corev1.LoadBalancerPortsError)
	} else {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: corev1.LoadBalancerPortsError, Status: metav1.ConditionTrue, Reason: portRefused, Message: g.portsMessage(),
		})
	}
	if lost := g.remember(status); lost.IsValid() {
		return warning(g.service, "AddressChanged", fmt.Sprintf("it no longer has %s. Correct what still names that, such as DNS records", lost))
	}
	if condition.Status == metav1.ConditionTrue || reason == reasonPending {
		return nil
	}
	return warning(g.service, reason, message)
}

func (g *grant) ingress() (all []corev1.LoadBalancerIngress) {
	for _, family := range g.wish.Families {
		for _, own := range g.answer.Addresses {
			if own.Address.Is6() == family.IPv6 {
				// kube-proxy then serves the address to the cluster's own pods and hosts.
				all = append(all, corev1.LoadBalancerIngress{IP: own.Address.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)})
			}
		}
	}
	var ports []corev1.PortStatus
	for _, port := range g.granted {
		ports = append(ports, corev1.PortStatus{Port: int32(port.Number), Protocol: corev1.Protocol(port.Protocol)})
	}
	for _, address := range g.addresses {
		if len(ports) > 0 {
			// With any other mode, kube-proxy would answer for the address inside the cluster, and refuse its other ports.
			all = append(all, corev1.LoadBalancerIngress{IP: address.String(), IPMode: new(corev1.LoadBalancerIPModeProxy), Ports: ports})
		}
	}
	return all
}

func (g *grant) portsMessage() string {
	const most = 10
	if more := len(g.refusals) - most; more > 0 {
		return fmt.Sprintf("%s; and %d more", strings.Join(g.refusals[:most], "; "), more)
	}
	return strings.Join(g.refusals, "; ")
}

// warning is named after what it says, so that saying it again makes no second one.
func warning(service *corev1.Service, reason, message string) *corev1.Event {
	now := metav1.Now()
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%.8x", service.Name, sha256.Sum256(fmt.Append(nil, service.UID, message)))},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Service", Namespace: service.Namespace, Name: service.Name, UID: service.UID,
		},
		Type: corev1.EventTypeWarning, Reason: reason, Message: message,
		Source: corev1.EventSource{Component: fieldManager}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
}
