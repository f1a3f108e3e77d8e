package placement

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

// verdict is the one reason that a group cannot have a host. A refusal lists them in this order.
type verdict uint8

const (
	fits verdict = iota
	claimed
	otherGroup
	reserved
	servedAnother
	notPermitted
	otherSubnet
	mismatched
	shortOfCPU
	shortOfMemory
	wrongArchitecture
	notInstalled
	noBMC
	unfitForImage
	noRuntime
	wrongFamily
	cutOff
	domainFull
	noSpreadLabel
	wiping
	installing
	quarantined
	deleting
	cordoned
	notEnrolled
	noAddress
	failedCheck
	badCredentials
	silent
	verdictCount
)

// site answers what is true of a host whichever group asks.
type site struct {
	*Request
	namespace string
	held      map[string]bool
}

func newSite(request *Request) *site {
	s := &site{Request: request, held: make(map[string]bool, len(request.Held))}
	s.namespace, _, _ = strings.Cut(request.Cluster, "/")
	for _, a := range request.Held {
		s.held[a.Host] = true
	}
	return s
}

// find returns nil for a host that the site lacks.
func (s *site) find(name string) *api.Host {
	i, found := slices.BinarySearchFunc(s.Hosts, name, byName)
	if !found {
		return nil
	}
	return s.Hosts[i]
}

func (s *site) phase(h *api.Host) api.HostPhase {
	if s.held[h.Name] {
		return api.HostClaimed
	}
	if s.Taken == nil {
		return h.Status.Phase
	}
	phase, taken := s.Taken(h.Name)
	switch {
	case taken && slices.Contains([]api.HostPhase{api.HostWiping, api.HostQuarantined, api.HostErasing, api.HostInstalling, api.HostDiscovered}, phase):
		return phase
	case taken:
		return api.HostClaimed
	case h.Status.Phase == api.HostPending || h.Status.Phase == "":
		return api.HostPending
	}
	return api.HostAvailable
}

func (s *site) anyWiping() bool {
	return slices.ContainsFunc(s.Hosts, func(h *api.Host) bool { return s.phase(h) == api.HostWiping || s.isBeingInstalled(h) })
}

// isBeingInstalled is false once the order has failed.
func (s *site) isBeingInstalled(h *api.Host) bool {
	return h.Status.Claim == nil && condition(h, api.HostInstalled).Reason == api.ReasonProgressing
}

// willBeErased reports whether a host goes to any tenant once the work on it is done.
func (s *site) willBeErased(h *api.Host) bool {
	if claim := h.Status.Claim; claim != nil {
		return h.Status.OS != nil && !claim.Standby
	}
	return h.Status.Phase == api.HostErasing
}

// availability returns fits for a host that is free for this tenant. With wiped, a host that is being wiped or installed is judged as if it had finished.
func (s *site) availability(h *api.Host, wiped bool) verdict {
	switch v := s.state(h, wiped); {
	case v != claimed && h.Spec.Tenant != "" && h.Spec.Tenant != s.namespace:
		return reserved
	case v == fits && wiped && s.willBeErased(h):
		return fits
	case v == fits && !s.TrustWipes && (!h.Status.LastServed.Admits(s.namespace, s.TenantUID) || s.worksForAnother(h)):
		return servedAnother
	default:
		return v
	}
}

// worksForAnother is for a host that is being wiped, and has yet to remember whom it served.
func (s *site) worksForAnother(h *api.Host) bool {
	claim := h.Status.Claim
	if claim == nil || claim.Standby {
		return false
	}
	namespace, _, _ := strings.Cut(claim.Cluster, "/")
	return !(&api.LastServed{Namespace: namespace, TenantUID: claim.TenantUID}).IsOf(s.namespace, s.TenantUID)
}

func (s *site) hasUsed(h *api.Host) bool {
	return !s.TrustWipes && h.Status.LastServed.IsOf(s.namespace, s.TenantUID)
}

// state is availability for any tenant.
func (s *site) state(h *api.Host, wiped bool) verdict {
	phase := s.phase(h)
	switch {
	case phase == api.HostClaimed:
		return claimed
	case phase == api.HostQuarantined:
		return quarantined
	case phase == api.HostWiping && !wiped:
		return wiping
	case phase == api.HostErasing || phase == api.HostInstalling:
		if wiped && s.isBeingInstalled(h) && !h.Spec.Unschedulable {
			return fits
		}
		return installing
	case h.DeletionTimestamp != nil:
		return deleting
	case h.Spec.Unschedulable:
		return cordoned
	case phase != api.HostAvailable && phase != api.HostWiping:
		return notEnrolled
	case h.Status.Address == "":
		return noAddress
	case condition(h, api.HostChecksPassed).Status == metav1.ConditionFalse:
		return failedCheck
	}
	bmc := condition(h, api.HostBMCReady)
	switch {
	case bmc.Status == metav1.ConditionFalse && bmc.Reason == api.ReasonBadCredentials:
		return badCredentials
	case connected(h), h.Spec.BMC != nil && bmc.Status == metav1.ConditionTrue && h.Status.Power == api.PowerOff:
		return fits
	}
	return silent
}

func connected(h *api.Host) bool {
	return condition(h, api.HostConnected).Status == metav1.ConditionTrue
}

var absent metav1.Condition

func condition(h *api.Host, conditionType string) *metav1.Condition {
	for i := range h.Status.Conditions {
		if c := &h.Status.Conditions[i]; c.Type == conditionType {
			return c
		}
	}
	return &absent
}
