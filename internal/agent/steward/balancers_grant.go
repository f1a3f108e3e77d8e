package steward

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/gateway/tenant"
	"github.com/muster/muster/internal/protocol"
)

// answerPatience is how long a Service that has found a port taken waits for a manager, before it makes do with its other ports.
const answerPatience = 30 * time.Second

// grant is what one LoadBalancer Service gets: addresses of its own, ports of the shared address, or nothing.
type grant struct {
	service *corev1.Service
	request
	// answer has a Refusal only if that is of the present wish. wishes is set if the Service has or wants an address of its own.
	answer protocol.Answer
	wishes bool
	// sharing is set if it may have ports of the shared address, and kept if it has those from before it could have had its own.
	sharing, kept bool
	// lingers keeps a refused wish in the report, and so its refusal in the plan, until the status shows that the Service makes do.
	lingers bool

	addresses []netip.Addr
	granted   []protocol.Port
	refusals  []string
}

// grantAll decides for every Service, and sorts them by age. One keeps the shared ports that it has, and a free one goes to the oldest that asks.
func grantAll(services []*corev1.Service, node *protocol.Node, now time.Time) []grant {
	slices.SortFunc(services, func(a, b *corev1.Service) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	answers := map[string]protocol.Answer{}
	if node.Steward != nil {
		for _, answer := range node.Steward.Answers {
			answers[answer.UID] = answer
		}
	}
	grants := make([]grant, len(services))
	owners := map[protocol.Port]*corev1.Service{}
	for i, service := range services {
		grants[i] = newGrant(service, node, answers[string(service.UID)])
		for _, port := range service.Spec.Ports {
			if grants[i].sharing && tenant.IsGranted(service, port) && owners[frontPort(port)] == nil && len(grants[i].addresses) > 0 {
				owners[frontPort(port)] = service
			}
		}
	}
	for i := range grants {
		if grants[i].sharing {
			grants[i].share(owners, node, now)
		}
	}
	return grants
}

func isSharing(service *corev1.Service) bool {
	return slices.ContainsFunc(service.Status.LoadBalancer.Ingress, func(ingress corev1.LoadBalancerIngress) bool { return len(ingress.Ports) > 0 })
}

func newGrant(service *corev1.Service, node *protocol.Node, answer protocol.Answer) grant {
	g := grant{service: service, request: readRequest(service, node), answer: answer, addresses: addressesFor(service, node)}
	if answer.Refused != g.wish.Digest() {
		g.answer.Refusal = ""
	}
	shares, said := isSharing(service), meta.FindStatusCondition(service.Status.Conditions, addressCondition)
	// Every Service that this steward has given ports has the condition.
	early := shares && (said == nil || said.Reason == reasonKept)
	switch {
	case g.pinned && len(g.faults) == 0:
		g.sharing, g.answer = true, protocol.Answer{}
	case len(answer.Addresses) > 0 || len(hadAddresses(service)) > 0:
		if g.wishes = true; len(g.faults) > 0 {
			g.wish = holdingWish(g.wish, answer, hadAddresses(service))
		}
	case early && len(g.needs) > 0:
		g.sharing, g.kept, g.wishes = true, true, g.asks && len(g.faults) == 0
	default:
		// It stays where it is until it has its own, unless pods there would see the wrong client.
		g.sharing = len(g.needs)+len(g.faults) == 0 || shares && service.Spec.ExternalTrafficPolicy != corev1.ServiceExternalTrafficPolicyLocal
		g.wishes = len(g.needs) > 0 && len(g.faults) == 0
	}
	return g
}

// holdingWish asks for just what a Service has, so that a slip in its spec costs it no address.
func holdingWish(wish protocol.Wish, answer protocol.Answer, had []netip.Addr) protocol.Wish {
	if len(answer.Addresses) > 0 {
		had = nil
	}
	for _, own := range answer.Addresses {
		had = append(had, own.Address)
	}
	wish.Pool, wish.Families = "", nil
	for _, address := range had {
		wish.Families = append(wish.Families, protocol.FamilyWish{IPv6: address.Is6(), Had: address})
	}
	return wish
}

// share gives the Service its ports of the shared address. A newcomer that finds one taken asks for an address of its own first.
func (g *grant) share(owners map[protocol.Port]*corev1.Service, node *protocol.Node, now time.Time) {
	var free []protocol.Port
	for _, port := range g.service.Spec.Ports {
		wanted := frontPort(port)
		if why := g.obstacle(wanted, owners[wanted], node); why != "" {
			g.refusals = append(g.refusals, fmt.Sprintf("port %d/%s %s", wanted.Number, wanted.Protocol, why))
		} else {
			free = append(free, wanted)
		}
	}
	if len(g.refusals) > 0 && !g.pinned && len(g.faults) == 0 && (!isSharing(g.service) || len(free) == 0) {
		makesDo := len(free) > 0 && (g.answer.Refusal != "" || isWaiting(g.service, now))
		if g.wishes = !makesDo; g.wishes {
			return
		}
		g.lingers = g.answer.Refusal != ""
	}
	for _, port := range free {
		owners[port], g.granted = g.service, append(g.granted, port)
	}
}

// isWaiting reports whether a Service has been without an address for the whole of answerPatience.
func isWaiting(service *corev1.Service, now time.Time) bool {
	said := meta.FindStatusCondition(service.Status.Conditions, addressCondition)
	return said != nil && said.Reason == reasonPending && now.Sub(said.LastTransitionTime.Time) > answerPatience
}

func frontPort(port corev1.ServicePort) protocol.Port {
	return protocol.Port{Number: uint16(port.Port), Protocol: api.Protocol(port.Protocol)}
}

func (g *grant) obstacle(port protocol.Port, owner *corev1.Service, node *protocol.Node) string {
	switch taker := node.Front.Taken(port, node.Network.APIPort); {
	case len(g.addresses) == 0:
		return "has no shared address in its IP family"
	case port.Protocol != api.TCP && port.Protocol != api.UDP:
		return "is not forwarded"
	case taker != "":
		return "is taken by " + taker
	case owner != nil && owner != g.service:
		return "is taken by Service " + nameOf(owner)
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

// wishesOf lists those with an address first, so that the limit never costs a Service the one that it has.
func wishesOf(grants []grant) *protocol.Wishes {
	var holding, waiting []protocol.Wish
	for _, g := range grants {
		if g.wishes && len(g.answer.Addresses) > 0 {
			holding = append(holding, g.wish)
		} else if g.wishes || g.lingers {
			waiting = append(waiting, g.wish)
		}
	}
	all := append(holding, waiting...)
	return &protocol.Wishes{Services: all[:min(len(all), protocol.MaxWishes)]}
}
