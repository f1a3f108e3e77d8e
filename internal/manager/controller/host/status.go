package host

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/fleet"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

const reasonSilent = "Silent"

// describe brings a copy of a Host up to date. Without a report, what the agent said last stands.
func describe(view store.View, host *api.Host, presence fleet.Presence) {
	status, was := &host.Status, lifecycle.StateOf(host)
	enrolled := record.Identities.Get(view, host.Name) != nil
	switch {
	case !enrolled:
		setCondition(host, api.HostConnected, false, "NotEnrolled", awaitedAgent(view, host))
	case record.Identities.Get(view, host.Name).Revoked:
		setCondition(host, api.HostConnected, false, "Revoked", "the agent's key was revoked; have an administrator run `muster host enroll "+cmp.Or(status.Address, "ADDRESS")+"`")
	case presence.Liveness == fleet.Connected:
		setCondition(host, api.HostConnected, true, "Connected", "")
		describeMachine(host, presence)
	case presence.Liveness == fleet.Silent:
		setCondition(host, api.HostConnected, false, reasonSilent, "the agent does not answer; check the host's power, its network and the muster-agent service")
	}
	status.Address = host.Spec.Address
	if found, err := netip.ParsePrefix(cmp.Or(status.Addresses...)); err == nil && status.Address == "" {
		status.Address = found.Addr().String()
	}

	allocation, claim := record.HolderOf(view, host.Name)
	status.LastServed = record.LastServed(view, host.Name)
	describeClaim(view, host, allocation, claim)
	if claim != nil {
		describeWork(host, *claim, presence.Report)
		describeVolumes(view, host, allocation, *claim, presence.Report)
		// A silent host's sessions are not known.
		if presence.Liveness == fleet.Silent || view.Format() < record.TrafficFormat {
			status.BGP = nil
		}
	}
	describeInstall(view, host)
	describeEtcdDisk(view, host, claim, presence.Report)
	describeNetwork(view, host, presence.Report)

	facts := record.FactsOf(view, host, claim)
	facts.Silent, facts.Reported = presence.Liveness == fleet.Silent, presence.Report != nil
	facts.RunsCluster = facts.Reported && presence.Report.Claim != ""
	state, transition := was.Next(facts)
	if status.Phase = state.Phase(); transition != "" {
		status.Progress = progressIn(view, state, host)
	}
	if connected := meta.FindStatusCondition(status.Conditions, api.HostConnected); state == lifecycle.HostUnverified && connected.Reason == reasonSilent {
		connected.Reason = lifecycle.ReasonUnverified
	}
}

// progressIn says what a host does in a state, or why it is held back and how that ends.
func progressIn(view store.View, state lifecycle.HostState, host *api.Host) *api.HostProgress {
	held := func(step, format string, args ...any) *api.HostProgress {
		return &api.HostProgress{Step: step, Problem: fmt.Sprintf(format, args...)}
	}
	switch status := &host.Status; state {
	case lifecycle.HostClaimed:
		return status.Progress
	case lifecycle.HostWiping:
		if status.Progress != nil && status.Progress.Step == protocol.StepWiping {
			return status.Progress
		}
		return &api.HostProgress{Step: protocol.StepWiping}
	case lifecycle.HostErasing, lifecycle.HostInstalling, lifecycle.HostUnsafe:
		return progressOf(host, record.Installs.Get(view, host.Name).Order)
	case lifecycle.HostUnwiped:
		return held("waiting to be wiped", "host %s left cluster %s while silent. It is wiped when it returns; "+
			"if it never will, have an administrator run `muster host forget %[1]s`", host.Name, status.Claim.Cluster)
	case lifecycle.HostHeldByPolicy:
		return held("waiting to be enrolled afresh", "host %s left cluster %s, whose wipe policy is quarantine. "+
			"Have an administrator reinstall it, and run `muster host enroll %s`", host.Name, record.QuarantinedBy(view, host.Name), cmp.Or(status.Address, "ADDRESS"))
	case lifecycle.HostForeign:
		return held("held back", "host %s runs a cluster that this site has no record of. "+
			"If that cluster is not wanted, have an administrator stop the agent and run `muster agent wipe` on the host", host.Name)
	case lifecycle.HostUnverified:
		return held("waiting for its report", "host %s has not reported since the site was restored, and may run a newer cluster. "+
			"Have an administrator run `muster restore review`", host.Name)
	default:
		return nil
	}
}

func describeMachine(host *api.Host, presence fleet.Presence) {
	report := presence.Report
	host.Status.Facts, host.Status.CachedRelease, host.Status.Addresses = report.Facts, report.Cached, record.Strings(report.Addresses)
	host.Status.Upgrade = report.Upgrade
	if len(report.Failed) == 0 {
		setCondition(host, api.HostChecksPassed, true, "Passed", "")
	} else {
		var found []string
		for _, check := range report.Failed {
			found = append(found, fmt.Sprintf("%s: %s (%s)", check.Name, check.Found, check.Fix))
		}
		setCondition(host, api.HostChecksPassed, false, "Failed", strings.Join(found, "; "))
	}
	if problem := protocol.ClockProblem(presence.Skew); problem != "" {
		setCondition(host, api.HostClockInSync, false, "Drift", problem+"; synchronise both, for instance with chrony")
	} else {
		setCondition(host, api.HostClockInSync, true, "InSync", "")
	}
}

func describeClaim(view store.View, host *api.Host, allocation *record.Allocation, claim *record.Claim) {
	if claim == nil {
		host.Status.Claim, host.Status.Certificates, host.Status.Volumes, host.Status.BGP = nil, nil, api.HostVolumes{}, nil
		for _, label := range []string{api.LabelCluster, api.LabelNamespace, api.LabelGroup} {
			delete(host.Labels, label)
		}
		return
	}
	if !record.StatusIsAbout(host, *claim) {
		host.Status.Progress, host.Status.Certificates = nil, nil
	}
	host.Status.Claim = &api.HostClaim{
		UID: claim.UID, Cluster: allocation.Cluster, Group: claim.Group, Standby: claim.IsStandby(), PodCIDRs: record.Strings(claim.PodCIDRs),
		TenantUID: string(record.TenantOf(view, allocation)), Drain: claim.Drain,
	}
	namespace, name, _ := strings.Cut(allocation.Cluster, "/")
	metav1.SetMetaDataLabel(&host.ObjectMeta, api.LabelCluster, name)
	metav1.SetMetaDataLabel(&host.ObjectMeta, api.LabelNamespace, namespace)
	metav1.SetMetaDataLabel(&host.ObjectMeta, api.LabelGroup, claim.Group)
}

// describeWork takes what the agent says of its claim.
func describeWork(host *api.Host, claim record.Claim, report *protocol.Report) {
	status := &host.Status
	if report != nil && report.Progress != nil {
		status.Progress = report.Progress
	}
	if report != nil {
		status.BGP = report.BGP
	}
	if report != nil && report.Certificates != nil && report.Claim == claim.UID {
		status.Certificates = report.Certificates
	}
	switch {
	case report == nil || claim.IsWiping():
	case report.Holding != nil && report.Claim == claim.UID && claim.IsRestarting() && !slices.Equal(report.Holding.Self.Addresses, claim.Addresses):
		status.Progress = &api.HostProgress{Step: "taking up its new address"}
	case !slices.Contains(report.Addresses, claim.Addresses[0]):
		status.Progress = &api.HostProgress{Step: protocol.StepAwaitingAddress, Problem: fmt.Sprintf(
			"the cluster knows the host at %s, which it no longer has. Give it that address back, or run `muster host rejoin %s`", claim.Addresses[0], host.Name)}
	}
}

func setCondition(host *api.Host, kind string, holds bool, reason, message string) {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	record.SetCondition(&host.Status.Conditions, metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message})
}
