package diagnosis

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/api"
)

// The states of a Host. The console has a mark for each.
const (
	Active      = "active"
	Standby     = "standby"
	Working     = "working"
	Wiping      = "wiping"
	Available   = "available"
	Cordoned    = "cordoned"
	Off         = "off"
	Pending     = "pending"
	Discovered  = "discovered"
	Installing  = "installing"
	Erasing     = "erasing"
	Kept        = "kept"
	Covered     = "covered"
	Degraded    = "degraded"
	Quarantined = "quarantined"
	Failing     = "failing"
	Silent      = "silent"
)

// OfHost picks the one state that matters most.
func OfHost(host *api.Host) Diagnosis {
	status := host.Status
	progress := ptr.Deref(status.Progress, api.HostProgress{})
	connected := ptr.Deref(meta.FindStatusCondition(status.Conditions, api.HostConnected), metav1.Condition{})
	checks := ptr.Deref(meta.FindStatusCondition(status.Conditions, api.HostChecksPassed), metav1.Condition{})
	installed := ptr.Deref(meta.FindStatusCondition(status.Conditions, api.HostInstalled), metav1.Condition{})
	silent, trouble := connected.Status == metav1.ConditionFalse, firstTrouble(status.Conditions)
	departure := ptr.Deref(status.Claim, api.HostClaim{}).Departure
	check, power := "muster host check "+word(host.Name), ""
	// Only an administrator is shown the BMC, and may ask it.
	if host.Spec.BMC != nil {
		power = "muster host power status " + word(host.Name)
	}
	switch {
	case status.Phase == api.HostQuarantined && connected.Status == metav1.ConditionTrue:
		return Diagnosis{Warning, Quarantined, progress.Problem, ""}
	case status.Phase == api.HostQuarantined:
		return Diagnosis{Warning, Quarantined, progress.Problem, power}
	case installed.Reason == api.ReasonInstallFailed:
		return Diagnosis{Blocked, Failing, installed.Message, ""}
	case status.Phase == api.HostErasing:
		return Diagnosis{Busy, Erasing, installed.Message, ""}
	case installed.Status == metav1.ConditionFalse:
		return Diagnosis{Busy, Installing, installed.Message, ""}
	case status.Phase == api.HostDiscovered:
		return Diagnosis{Fine, Discovered, connected.Message, ""}
	case status.Phase == api.HostPending:
		return Diagnosis{Fine, Pending, connected.Message, ""}
	case silent && status.Claim == nil && status.Power == api.PowerOff:
		return Diagnosis{Fine, Off, "", ""}
	case silent && departure == api.DepartureCovered:
		return Diagnosis{Warning, Covered, "another host has joined for it, and it stays since it " + status.Volumes.Describe(), power}
	case silent:
		return Diagnosis{Blocked, Silent, connected.Message, power}
	case progress.Problem != "" && progress.Program != "":
		return Diagnosis{Blocked, Failing, progress.Step + ": " + progress.Problem, "muster host logs " + word(host.Name) + " " + word(progress.Program)}
	case progress.Problem != "":
		return Diagnosis{Blocked, Failing, progress.Step + ": " + progress.Problem, check}
	case checks.Status == metav1.ConditionFalse:
		return Diagnosis{Blocked, Failing, checks.Message, check}
	case status.Phase == api.HostWiping:
		return Diagnosis{Busy, Wiping, "", ""}
	case status.Claim != nil && !progress.Done:
		return Diagnosis{Busy, Working, cmp.Or(progress.Step, "waiting for its agent"), ""}
	case departure != "" && departure != api.DepartureDraining && status.Volumes.Any():
		return Diagnosis{Warning, Kept, "it would leave its cluster, and stays since it " + status.Volumes.Describe(), ""}
	case trouble.Type == api.HostBMCReady:
		return Diagnosis{Warning, Degraded, trouble.Message, power}
	case trouble.Type != "":
		return Diagnosis{Warning, Degraded, trouble.Message, check}
	case status.Claim != nil && status.Claim.Standby:
		return Diagnosis{Fine, Standby, "", ""}
	case status.Claim != nil:
		return Diagnosis{Fine, Active, "", ""}
	case host.Spec.Unschedulable:
		return Diagnosis{Fine, Cordoned, "", ""}
	}
	return Diagnosis{Fine, Available, "", ""}
}
