// Package lifecycle is a host's life as a state machine: enrolment, claim, join, drain and wipe. It does no I/O.
//
// A HostState follows from facts, by the table in this file. While a cluster holds the host, a ClaimState says how far it has come
// there. That moves only by events, by the table in claim.go. The scripts in testdata tell both as stories.
// Placement takes only hosts that are HostAvailable.
package lifecycle

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
)

// HostState is where a host is in its life. A Host's phase shows it; the last five states all show as Quarantined.
type HostState string

// The states of a host.
const (
	HostDiscovered HostState = "Discovered"
	HostPending    HostState = "Pending"
	HostErasing    HostState = "Erasing"
	HostInstalling HostState = "Installing"
	HostAvailable  HostState = "Available"
	HostClaimed    HostState = "Claimed"
	HostWiping     HostState = "Wiping"
	// HostUnsafe has a disk that could not be erased, or two machines have claimed to be it.
	HostUnsafe HostState = "Unsafe"
	// HostUnwiped has the order to wipe, and is silent.
	HostUnwiped HostState = "Unwiped"
	// HostHeldByPolicy has left a cluster whose wipe policy is quarantine.
	HostHeldByPolicy HostState = "HeldByPolicy"
	// HostForeign runs a cluster that the store has no record of.
	HostForeign HostState = "Foreign"
	// HostUnverified was free in the backup that the site was restored from, and has been silent since.
	HostUnverified HostState = "Unverified"
)

// Phase returns the state as the API shows it.
func (s HostState) Phase() api.HostPhase {
	switch s {
	case HostUnsafe, HostUnwiped, HostHeldByPolicy, HostForeign, HostUnverified:
		return api.HostQuarantined
	default:
		return api.HostPhase(s)
	}
}

// ReasonUnverified is the reason of the Connected condition of a host that is HostUnverified.
const ReasonUnverified = "Unverified"

// StateOf reads the state back from a Host's status. HostHeldByPolicy and HostUnsafe read as HostForeign: the same transitions lead out of all three.
func StateOf(host *api.Host) HostState {
	switch status := &host.Status; {
	case status.Phase == "":
		return HostPending
	case status.Phase != api.HostQuarantined:
		return HostState(status.Phase)
	case status.Claim != nil:
		return HostUnwiped
	}
	if connected := meta.FindStatusCondition(host.Status.Conditions, api.HostConnected); connected != nil && connected.Reason == ReasonUnverified {
		return HostUnverified
	}
	return HostForeign
}

// Facts are all that a host's state depends on, besides the one before.
type Facts struct {
	Enrolled bool
	// Installing is true while the host has an order to be erased or installed, even one that has failed. Erasing and Unsafe come only with it.
	Discovered, Installing, Erasing, Unsafe bool
	// Claim is the phase of the host's claim, and empty if no cluster holds it.
	Claim Phase
	// HeldByPolicy lasts until the host is enrolled again, and Unverified from a restore until the host is known to agree with the store.
	HeldByPolicy, Unverified bool
	// Connected and Silent are both false while no manager has waited long enough to tell.
	Connected, Silent bool
	// Reported is true if the agent's report is at hand, and RunsCluster if that names a claim.
	Reported, RunsCluster bool
}

// hostTransitions are tried in order. One without from leads out of any state.
var hostTransitions = []struct {
	name string
	from []HostState
	when func(Facts) bool
	to   HostState
}{
	{"Wipe", nil, func(f Facts) bool { return f.Claim.isWiping() && f.Connected }, HostWiping},
	{"MissWipe", nil, func(f Facts) bool { return f.Claim.isWiping() }, HostUnwiped},
	{"Claim", nil, func(f Facts) bool { return f.Claim != "" }, HostClaimed},
	{"HoldUnsafe", nil, func(f Facts) bool { return f.Unsafe }, HostUnsafe},
	{"Erase", nil, func(f Facts) bool { return f.Erasing }, HostErasing},
	{"Install", nil, func(f Facts) bool { return f.Installing }, HostInstalling},
	{"Discover", nil, func(f Facts) bool { return f.Discovered }, HostDiscovered},
	{"HoldByPolicy", nil, func(f Facts) bool { return f.HeldByPolicy }, HostHeldByPolicy},
	{"AwaitAgent", nil, func(f Facts) bool { return !f.Enrolled }, HostPending},
	// Absence is never an order: the store may be older than the claim, so the host is held back and not wiped.
	{"FindForeign", nil, func(f Facts) bool { return f.RunsCluster }, HostForeign},
	{"MissReport", []HostState{HostAvailable}, func(f Facts) bool { return f.Silent && f.Unverified }, HostUnverified},
	{"Release", []HostState{HostClaimed, HostWiping, HostUnwiped}, func(Facts) bool { return true }, HostAvailable},
	{"EndInstall", []HostState{HostErasing, HostInstalling}, func(Facts) bool { return true }, HostAvailable},
	{"Enrol", []HostState{HostPending}, func(f Facts) bool { return f.Reported }, HostAvailable},
	{"FindIdle", nil, func(f Facts) bool { return f.Reported }, HostAvailable},
	{"Vouch", []HostState{HostUnverified}, func(f Facts) bool { return !f.Unverified }, HostAvailable},
}

// Next returns the state that the facts lead to, and the name of the transition. If none applies, the name is empty and the state stays.
func (s HostState) Next(facts Facts) (next HostState, transition string) {
	for _, t := range hostTransitions {
		if (t.from == nil || slices.Contains(t.from, s)) && t.when(facts) {
			return t.to, t.name
		}
	}
	return s, ""
}

// Outlook is Next for those who look for free hosts. A host that is on its way out counts as being wiped already,
// and one that a restore has not verified is not free, whatever it says.
func (s HostState) Outlook(facts Facts, clusterDeleted bool) HostState {
	switch {
	case facts.Claim.isLeaving() || facts.Claim != "" && clusterDeleted:
		facts.Claim = Wiping
	case facts.Claim == "" && facts.Unverified:
		return HostUnverified
	}
	next, _ := s.Next(facts)
	return next
}
