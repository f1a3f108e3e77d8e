package app

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/text"
)

// verdict is the Ready condition. It holds when reason is api.ReasonReady.
type verdict struct{ reason, message string }

func say(reason, format string, args ...any) verdict {
	return verdict{reason: reason, message: fmt.Sprintf(format, args...)}
}

func (v verdict) set(app *api.App) {
	status := metav1.ConditionFalse
	switch v.reason {
	case api.ReasonReady:
		status = metav1.ConditionTrue
	case api.ReasonHostSilent:
		status = metav1.ConditionUnknown
	}
	record.SetCondition(&app.Status.Conditions, metav1.Condition{
		Type: api.AppReady, Status: status, Reason: v.reason, Message: v.message, ObservedGeneration: app.Generation,
	})
}

// judge names the first thing that keeps an App from being Ready. An App whose ports were forwarded already
// does not wait for the front again, or each App's change would unsettle all the others.
func (s *survey) judge(app *api.App, wasForwarded bool) verdict {
	name := app.Spec.Cluster
	order, given := s.orders[string(app.UID)]
	report, reported := s.reports[string(app.UID)]
	if _, err := plan.SecretsOfApp(s.view, app); err != nil {
		return verdict{api.ReasonSecretMissing, err.Error()}
	}
	switch {
	case s.cluster == nil:
		return say(api.ReasonWaitingForCluster, "there is no cluster %q in namespace %q. The App starts once it is applied", name, app.Namespace)
	case s.cluster.DeletionTimestamp != nil:
		return say(api.ReasonWaitingForCluster, "cluster %q is being deleted. The App starts once it is applied again", name)
	case !given && len(s.publication.Apps) >= api.MaxClusterApps:
		return say(api.ReasonRefused, "cluster %q runs %d Apps, which is the limit. Delete one, or use another cluster", name, api.MaxClusterApps)
	case order.Reason != "":
		return verdict{order.Reason, order.Message}
	case s.report.Serving && !s.hasSteward():
		return say(api.ReasonHostSilent, "no control-plane host of cluster %q answers, so the pods cannot be seen. See `muster describe cluster %[1]s -n %s`", name, app.Namespace)
	case !s.report.Serving || !s.report.Usable || (report.Reason == api.ReasonUnschedulable && s.isComingUp()):
		return say(api.ReasonWaitingForCluster, "cluster %q cannot run pods yet. `muster describe cluster %[1]s -n %s` says why", name, app.Namespace)
	case !reported || report.Digest != order.Digest:
		return say(api.ReasonProgressing, "waiting for %s to apply the change inside the cluster", s.allocation.Steward)
	case report.Reason != api.ReasonReady:
		return verdict{report.Reason, report.Message}
	}
	ports := app.Spec.Ports(api.ScopeSite)
	for _, port := range ports {
		front, ok := s.published(app, port)
		if !ok {
			return say(api.ReasonConflict, "cluster %q has no %s port left for port %d. Narrow its spec.gateways.ports, or publish fewer", name, port.Protocol, port.Port)
		}
		if user := s.reserved(front); user != "" {
			return say(api.ReasonConflict, "its published port %d/%s is now also wanted for %s. Undo that, or give port %d the scope cluster and then publish it again",
				front.Number, front.Protocol, user, port.Port)
		}
	}
	if named := app.Spec.NamedPorts(); len(named) > 0 {
		switch ingress := meta.FindStatusCondition(s.cluster.Status.Conditions, api.ClusterIngressReady); {
		case !s.cluster.InEffect().Ingress.Enabled:
			return say(api.ReasonRefused, "the host name %s needs the cluster's ingress. Set spec.ingress.enabled in cluster %q", named[0].Host, name)
		case ingress == nil || ingress.Status != metav1.ConditionTrue:
			return say(api.ReasonWaitingForCluster, "the ingress of cluster %q is not ready. `muster describe cluster %[1]s -n %s` says why", name, app.Namespace)
		}
	}
	if len(ports) > 0 && !wasForwarded {
		if s.lagging == nil {
			s.lagging = new(s.frontLag())
		}
		if s.lagging.reason != "" {
			return *s.lagging
		}
	}
	return say(api.ReasonReady, "%d of %d pods are ready", report.ReadyReplicas, app.Spec.ReplicaCount())
}

// isComingUp reports whether nodes are still joining, so that a pod's wait for a node says nothing about the App.
func (s *survey) isComingUp() bool {
	ready := meta.FindStatusCondition(s.cluster.Status.Conditions, api.ClusterReady)
	return ready == nil || ready.Reason == api.ReasonProgressing
}

// frontLag is empty once every host that forwards and answers has taken up its present plan, and there is such a host.
func (s *survey) frontLag() verdict {
	var behind, silent []string
	candidates := s.plans.Front().Candidates
	for _, candidate := range candidates {
		host := record.Hosts.Get(s.view, candidate.Name)
		if !record.IsConnected(host) {
			silent = append(silent, candidate.Name)
			continue
		}
		node, progress := s.plans.Plan(*s.allocation.ClaimOn(candidate.Name)).Node, host.Status.Progress
		if node == nil || progress == nil || !progress.Done || progress.Plan != node.Digest {
			behind = append(behind, candidate.Name)
		}
	}
	switch {
	case len(silent) == len(candidates):
		return say(api.ReasonHostSilent, "no host that forwards answers (%s). See `muster describe cluster %s -n %s`", text.List(silent), s.cluster.Name, s.cluster.Namespace)
	case len(behind) > 0:
		return say(api.ReasonProgressing, "waiting for %s to forward its ports", text.List(behind))
	case len(s.cluster.Status.Addresses) == 0:
		return say(api.ReasonProgressing, "waiting for the address of cluster %q", s.cluster.Name)
	}
	return verdict{}
}

// stuckReasons need somebody to act, once they have outlasted a registry's hiccup or a crash while a neighbour starts.
var stuckReasons = []string{api.ReasonSecretMissing, api.ReasonImageMissing, api.ReasonCrashLoop, api.ReasonUnschedulable, api.ReasonConflict, api.ReasonRefused}

// conclude sums Ready up for kstatus, and returns when that may change by itself.
func conclude(app *api.App, now time.Time) time.Time {
	ready, patience := *meta.FindStatusCondition(app.Status.Conditions, api.AppReady), time.Duration(0)
	if slices.Contains(stuckReasons, ready.Reason) {
		patience = 30 * time.Second
	}
	app.Status.ObservedGeneration = app.Generation
	return record.SetProgress(&app.Status.Conditions, ready, patience, now)
}
