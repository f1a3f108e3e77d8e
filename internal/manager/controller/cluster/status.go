package cluster

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/rollout"
)

// verdict is a condition without its type. It holds when reason is api.ReasonReady.
type verdict struct {
	reason, message string
	unknown         bool
}

func (v verdict) holds() bool { return v.reason == api.ReasonReady }

func (v verdict) set(cluster *api.Cluster, kind string) {
	status := metav1.ConditionFalse
	if v.holds() {
		status = metav1.ConditionTrue
	} else if v.unknown {
		status = metav1.ConditionUnknown
	}
	record.SetCondition(&cluster.Status.Conditions, metav1.Condition{
		Type: kind, Status: status, Reason: v.reason, Message: v.message, ObservedGeneration: cluster.Generation,
	})
}

// survey is one cluster's records, gathered once.
type survey struct {
	view       store.View
	cluster    *api.Cluster
	allocation *record.Allocation
	orders     record.Orders
	plans      *plan.Cluster
	// digests are those of the plans that have been made, by host.
	digests map[string]string
	report  protocol.ClusterReport
	// reportIsCurrent is false while the steward has yet to speak of the present plan.
	reportIsCurrent bool
	nodes           map[string]protocol.NodeReport
}

func newSurvey(view store.View, cluster *api.Cluster, allocation *record.Allocation) *survey {
	s := &survey{view: view, cluster: cluster, allocation: allocation, orders: record.OrdersOf(view, allocation), plans: plan.ForCluster(view, allocation), nodes: map[string]protocol.NodeReport{}, digests: map[string]string{}}
	observation, steward := record.Observations.Get(view, allocation.Name), allocation.ClaimOn(allocation.Steward)
	if observation != nil && steward != nil {
		s.report, s.reportIsCurrent = observation.Report, observation.Steward == steward.Host && observation.Report.Plan != "" && observation.Report.Plan == s.digestOf(*steward)
	}
	for _, node := range s.report.Nodes {
		s.nodes[node.Name] = node
	}
	return s
}

// digestOf returns the digest of a host's plan, or "" if that gives it nothing to run.
func (s *survey) digestOf(claim record.Claim) string {
	digest, made := s.digests[claim.Host]
	if !made {
		if node := s.plans.Plan(claim).Node; node != nil {
			digest = node.Digest
		}
		s.digests[claim.Host] = digest
	}
	return digest
}

func (s *survey) describe(outcome rollout.Outcome, now time.Time) {
	cluster, allocation, status := s.cluster, s.allocation, &s.cluster.Status
	if status.Version, status.UpgradingTo = allocation.Versions(); status.UpgradingTo == status.Version {
		status.UpgradingTo = ""
	}
	status.PodCIDRs, status.ServiceCIDRs = record.Strings(record.Prefixes(allocation.Pods)), record.Strings(record.Prefixes(allocation.Services))
	status.Groups, status.Drained = s.groups(), nil
	for _, claim := range allocation.Claims {
		if claim.IsParked() && s.nodes[claim.Host].Drained {
			status.Drained = append(status.Drained, claim.Host)
		}
	}
	s.describeFront()

	quorum := s.quorum()
	ready := s.reachable(s.ready(quorum, outcome))
	ready.set(cluster, api.ClusterReady)
	rolledOut := s.rolledOut(ready, outcome)
	if addOns := s.describeAddOns(ready, now); rolledOut.holds() && addOns.reason != "" && !addOns.holds() {
		rolledOut = addOns
	}
	rolledOut.set(cluster, api.ClusterRolledOut)
	s.autoscaled(rolledOut).setOrRemove(cluster, api.ClusterAutoscaled)
	quorum.set(cluster, api.ClusterQuorum)
	s.describeRoom()
	verdict{reason: outcome.Repair.Reason, message: outcome.Repair.Message}.setOrRemove(cluster, api.ClusterRepaired)
	s.mismatched().setOrRemove(cluster, api.ClusterHostsMatch)
	s.covered().setOrRemove(cluster, api.ClusterRangesClear)
	s.describeBackups(now)
	s.describeTraffic()
}

func unplaced(view store.View, cluster *api.Cluster) verdict {
	if cluster.AwaitsTemplate() {
		return withoutTemplate(view, cluster)
	}
	if refusal := record.Refusals.Get(view, string(cluster.UID)); refusal != nil && refusal.SpecGeneration == cluster.Generation {
		return verdict{reason: refusal.Reason, message: refusal.Message}
	}
	return verdict{reason: api.ReasonProgressing, message: "choosing hosts"}
}

func (s *survey) groups() []api.GroupStatus {
	var groups []api.GroupStatus
	for _, group := range s.cluster.InEffect().Groups() {
		mismatched, _ := s.mismatches(group)
		counted := api.GroupStatus{Name: group.Name, Mismatched: int32(len(mismatched))}
		for _, claim := range s.allocation.Claims {
			switch {
			case claim.Group != group.Name || !claim.IsStaying():
			case claim.IsKept():
				counted.Kept++
			case claim.IsStandby():
				counted.Standby++
			case s.report.Serving && s.nodes[claim.Host].Ready, claim.Group == api.GatewaysGroup && s.isWell(claim):
				counted.Active, counted.Ready = counted.Active+1, counted.Ready+1
			default:
				counted.Active++
			}
		}
		groups = append(groups, counted)
	}
	return groups
}

// progressOf ignores what a Host's status says about any other claim than the host's.
func progressOf(host *api.Host, claim record.Claim) api.HostProgress {
	if !record.StatusIsAbout(host, claim) || host.Status.Progress == nil {
		return api.HostProgress{Step: "waiting for its agent"}
	}
	return *host.Status.Progress
}
