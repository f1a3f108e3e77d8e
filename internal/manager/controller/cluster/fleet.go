package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/admission"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/effective"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// stallsAfter has the reasons of RolledOut that need somebody to act, once they have lasted so long.
// Hosts and templates may be the next thing in the same file, programs restart, and agents find another manager.
var stallsAfter = map[string]time.Duration{
	api.ReasonUnschedulable: 5 * time.Second, api.ReasonHoldsData: 5 * time.Second, api.ReasonHostsMismatched: 5 * time.Second,
	api.ReasonNoTemplate: 15 * time.Second, api.ReasonAddOnFailing: 5 * time.Second,
	api.ReasonBlocked: 30 * time.Second, api.ReasonHostFailing: 30 * time.Second, api.ReasonBroken: 30 * time.Second,
	api.ReasonQuorumLost: 30 * time.Second, api.ReasonEtcdFull: 30 * time.Second, api.ReasonEtcdCorrupt: 30 * time.Second, api.ReasonDiskFull: 30 * time.Second,
	api.ReasonHostSilent: time.Minute,
}

// conclude sums the conditions up for kstatus, and for the rollout of the cluster's template.
func conclude(view store.View, cluster *api.Cluster, queue controller.Queue) {
	status, now := &cluster.Status, time.Now()
	if view.Format() < record.FleetFormat {
		return
	}
	rolledOut := *meta.FindStatusCondition(status.Conditions, api.ClusterRolledOut)
	if pin := status.Template; pin != nil && pin.Move == api.MoveUnderWay && rolledOut.Status == metav1.ConditionTrue {
		pin.Move = api.MoveDone
	}
	status.ObservedGeneration, status.ServiceAccountIssuer = cluster.Generation, record.PublishedIssuer(view, cluster)
	blocker, patience := patienceWith(view, cluster, rolledOut)
	wake := record.SetProgress(&status.Conditions, blocker, patience, now)
	if addOns := meta.FindStatusCondition(status.Conditions, api.ClusterAddOnsReady); addOns != nil && addOns.Reason == api.ReasonProgressing {
		wake = earliest(wake, addOnDeadline(cluster, addOns))
	}
	if !wake.IsZero() {
		queue.AddAfter(store.KeyOf(cluster), max(wake.Sub(now), time.Second))
	}
}

// patienceWith returns the condition that may stall a cluster, and how long that may last. A pause or a window hides no outage.
func patienceWith(view store.View, cluster *api.Cluster, rolledOut metav1.Condition) (metav1.Condition, time.Duration) {
	conditions, timeout := cluster.Status.Conditions, cluster.InEffect().Rollout.Filled().Timeout.Duration
	ready, addOns := *meta.FindStatusCondition(conditions, api.ClusterReady), meta.FindStatusCondition(conditions, api.ClusterAddOnsReady)
	switch isPutOff := rolledOut.Reason == api.ReasonPaused || rolledOut.Reason == api.ReasonWaitingForWindow; {
	case rolledOut.Reason == api.ReasonHostFailing && addOns != nil && (addOns.Reason == api.ReasonProgressing || addOns.Reason == api.ReasonWaitingForCluster):
		// One add-on may be refused until another's webhook runs.
		return rolledOut, timeout
	case isPutOff && addOns != nil && addOns.Reason == api.ReasonAddOnFailing:
		return *addOns, stallsAfter[addOns.Reason]
	case stallsAfter[rolledOut.Reason] > 0 || ready.Status == metav1.ConditionTrue || cluster.DeletionTimestamp != nil:
		return rolledOut, stallsAfter[rolledOut.Reason]
	case isPutOff && stallsAfter[ready.Reason] > 0 && !isBooting(record.AllocationFor(view, cluster)):
		return ready, stallsAfter[ready.Reason]
	case hasLostANode(view, cluster):
		return ready, timeout
	}
	return rolledOut, 0
}

func isBooting(allocation *record.Allocation) bool {
	return allocation != nil && slices.ContainsFunc(allocation.Claims, record.Claim.IsBooting)
}

// hasLostANode reports whether a Node that has served is not Ready, though nothing is being done to it.
func hasLostANode(view store.View, cluster *api.Cluster) bool {
	allocation, seen := record.AllocationFor(view, cluster), record.Observations.Get(view, string(cluster.UID))
	return allocation != nil && seen != nil && seen.Report.Serving && slices.ContainsFunc(seen.Report.Nodes, func(node protocol.NodeReport) bool {
		if node.Ready {
			return false
		}
		claim := allocation.ClaimOn(node.Name)
		return claim != nil && claim.IsStaying() && !claim.IsKept() && !claim.IsJoining() && !claim.IsUpdating() && !claim.IsBooting()
	})
}

// earliest ignores zero times.
func earliest(times ...time.Time) time.Time {
	if times = slices.DeleteFunc(times, time.Time.IsZero); len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}

// withoutTemplate says why a new cluster has no revision.
func withoutTemplate(view store.View, cluster *api.Cluster) verdict {
	name := cluster.Spec.Template
	say := func(format string, args ...any) verdict {
		return verdict{reason: api.ReasonNoTemplate, message: fmt.Sprintf(format, args...)}
	}
	if record.Templates.Get(view, name) == nil {
		return say("there is no template %q. Name one that `muster get clustertemplates` lists, or have an administrator apply it", name)
	}
	revision := effective.ForNewcomer(view, cluster, true)
	if revision == nil {
		return say("template %s has no revision yet. Have an administrator run `muster describe clustertemplate %[1]s`, which says why", name)
	}
	if _, refused := admission.Move(view, cluster, revision); refused != nil {
		return say("it would be invalid with template %s: %v", name, refused)
	}
	return verdict{reason: api.ReasonProgressing, message: "taking up template " + name}
}

// awaitingTemplate returns the clusters that wait for a change to a template.
func awaitingTemplate(view store.View, change store.Change) (keys []string) {
	for cluster := range record.ClustersOfTemplate(view, change.Key) {
		if cluster.AwaitsTemplate() {
			keys = append(keys, store.KeyOf(cluster))
		}
	}
	return keys
}

func addOnDeadline(cluster *api.Cluster, waiting *metav1.Condition) time.Time {
	return waiting.LastTransitionTime.Add(cluster.InEffect().Rollout.Filled().Timeout.Duration)
}

// describeAddOns sets the condition about the template's manifests, and returns it. Each generation has the rollout's timeout for them,
// from when the cluster is ready.
func (s *survey) describeAddOns(ready verdict, now time.Time) (v verdict) {
	cluster, report := s.cluster, s.report.Manifests
	hasAddOns := slices.ContainsFunc(cluster.InEffect().Manifests, func(m api.Manifest) bool { return api.IsTemplateSecret(m.Secret) })
	old := meta.FindStatusCondition(cluster.Status.Conditions, api.ClusterAddOnsReady)
	if old != nil && old.Status != metav1.ConditionTrue && old.ObservedGeneration != cluster.Generation {
		meta.RemoveStatusCondition(&cluster.Status.Conditions, api.ClusterAddOnsReady)
		old = nil
	}
	switch steward := s.allocation.ClaimOn(s.allocation.Steward); {
	case cluster.Status.Template == nil || !hasAddOns && report.Reason == "":
	case steward != nil && record.HasOutdatedAgent(s.view, *steward):
		v = verdict{reason: api.ReasonAddOnFailing, message: fmt.Sprintf("the agent of %s is too old to look after a template's add-ons. Have an administrator run `muster upgrade agents`", steward.Host)}
	case report.Reason == "" && old != nil && old.Status == metav1.ConditionTrue && !s.report.Serving:
		v = verdict{reason: old.Reason, message: old.Message}
	case report.Reason == "" || report.Reason != api.ReasonReady && !ready.holds():
		v = verdict{reason: api.ReasonWaitingForCluster, message: cmp.Or(report.Message, "waiting for the cluster to take its add-ons"), unknown: true}
	case report.Reason == api.ReasonRefused:
		v = verdict{reason: api.ReasonAddOnFailing, message: report.Message}
	case report.Reason != api.ReasonReady && old != nil && old.Status == metav1.ConditionFalse && !now.Before(addOnDeadline(cluster, old)):
		v = verdict{reason: api.ReasonAddOnFailing, message: fmt.Sprintf("after %s, %s", cluster.InEffect().Rollout.Filled().Timeout.Duration, report.Message)}
	default:
		v = verdict{reason: report.Reason, message: report.Message}
	}
	v.setOrRemove(cluster, api.ClusterAddOnsReady)
	if v.reason == api.ReasonWaitingForCluster {
		return verdict{reason: api.ReasonProgressing, message: v.message}
	}
	return v
}

func (s *survey) autoscaled(rolledOut verdict) verdict {
	if !s.cluster.InEffect().Autoscales() {
		return verdict{}
	}
	if steward := s.allocation.ClaimOn(s.allocation.Steward); steward != nil && record.HasOutdatedAgent(s.view, *steward) {
		return verdict{reason: api.ReasonCannotGrow, message: fmt.Sprintf("the agent of %s is too old to report pods. Have an administrator run `muster upgrade agents`", steward.Host)}
	}
	if load := s.report.Load; load != nil && len(load.Pending) > 0 {
		waits := func(why string) verdict {
			return verdict{reason: api.ReasonCannotGrow, message: fmt.Sprintf("pod %s is pending, and no group grows meanwhile: %s", load.Pending[0].Pod, why)}
		}
		if s.cluster.Spec.Paused {
			return waits(s.whyPaused())
		}
		isJoining := func(claim record.Claim) bool {
			return claim.IsJoining() && record.IsConnected(record.Hosts.Get(s.view, claim.Host))
		}
		if stallsAfter[rolledOut.reason] > 0 && (!record.IsPlaced(s.view, s.allocation, s.cluster) || slices.ContainsFunc(s.allocation.Claims, isJoining)) {
			return waits(rolledOut.message)
		}
	}
	if scaling := record.ScalingOf(s.view, s.cluster); scaling != nil && scaling.Obstacle != "" {
		return verdict{reason: api.ReasonCannotGrow, message: scaling.Obstacle}
	}
	return verdict{reason: api.ReasonReady, message: "no pod waits for a host that cannot be had"}
}
