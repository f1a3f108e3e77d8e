package progress

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/text"
)

// view is all that is known at one instant.
type view struct {
	rollouts []rollout
	elapsed  time.Duration
	// trouble is why the rollouts may be out of date.
	trouble error
}

func (v view) where(matches func(rollout) bool) []rollout {
	return slices.DeleteFunc(slices.Clone(v.rollouts), func(r rollout) bool { return !matches(r) })
}

// stuck leaves out an App that fits no node while a cluster's nodes are still coming.
func (v view) stuck() []rollout {
	growing := slices.ContainsFunc(v.rollouts, func(r rollout) bool { return !r.IsApp && r.isPending() })
	return v.where(func(r rollout) bool {
		return r.isStuck() && (!growing || r.blocker().Reason != api.ReasonUnschedulable)
	})
}

// rollout is how one Target stands.
type rollout struct {
	Target
	loaded  bool
	cluster *api.Cluster
	hosts   []*api.Host
	app     *api.App
}

func (r rollout) title() string {
	if r.Namespace == metav1.NamespaceDefault {
		return r.Kind() + " " + r.Name
	}
	return r.Kind() + " " + r.Namespace + "/" + r.Name
}

// stored returns the metadata and the conditions of whatever has the target's name now, or nils.
func (r rollout) stored() (*metav1.ObjectMeta, []metav1.Condition) {
	switch {
	case r.app != nil:
		return &r.app.ObjectMeta, r.app.Status.Conditions
	case r.cluster != nil:
		return &r.cluster.ObjectMeta, r.cluster.Status.Conditions
	}
	return nil, nil
}

// condition is empty unless it was judged for the applied generation or a later one.
func (r rollout) condition(conditionType string) metav1.Condition {
	if _, conditions := r.stored(); !r.isDeleted() {
		if found := meta.FindStatusCondition(conditions, conditionType); found != nil && found.ObservedGeneration >= r.Generation {
			return *found
		}
	}
	return metav1.Condition{}
}

// blocker returns the condition that keeps the rollout pending; one that needs somebody to act comes first.
func (r rollout) blocker() metav1.Condition {
	if r.IsApp {
		return r.condition(api.AppReady)
	}
	ready, rolledOut := r.condition(api.ClusterReady), r.condition(api.ClusterRolledOut)
	if ready.Status == metav1.ConditionTrue || rolledOut.Reason == api.ReasonUnschedulable || rolledOut.Reason == api.ReasonHoldsData {
		return rolledOut
	}
	return ready
}

func (r rollout) isPending() bool { return r.blocker().Status != metav1.ConditionTrue }

func (r rollout) isUnschedulable() bool {
	return !r.IsApp && r.blocker().Reason == api.ReasonUnschedulable
}

func (r rollout) holdsData() bool { return r.blocker().Reason == api.ReasonHoldsData }

func (r rollout) isMismatched() bool { return r.blocker().Reason == api.ReasonHostsMismatched }

// isStuck reports whether somebody must act, for another cause than those above.
func (r rollout) isStuck() bool {
	if !r.IsApp {
		return r.blocker().Reason == api.ReasonNoTemplate || r.blocker().Reason == api.ReasonAddOnFailing
	}
	return slices.Contains([]string{
		api.ReasonSecretMissing, api.ReasonImageMissing, api.ReasonCrashLoop, api.ReasonUnschedulable, api.ReasonConflict, api.ReasonRefused,
	}, r.blocker().Reason)
}

func (r rollout) isDeleted() bool {
	stored, _ := r.stored()
	return r.loaded && (stored == nil || stored.UID != r.UID || stored.DeletionTimestamp != nil)
}

func (r rollout) state() string {
	switch blocker := r.blocker(); {
	case r.isDeleted():
		return api.ReasonDeleting
	case !r.isPending():
		return strings.TrimSuffix("Ready at "+Clean(r.address()), " at ")
	case blocker.Reason == "":
		return "waiting for the manager to look at this change"
	default:
		return Clean(strings.TrimSuffix(blocker.Reason+": "+blocker.Message, ": "))
	}
}

// address is a cluster's endpoint, or an App's published ones.
func (r rollout) address() string {
	if !r.IsApp {
		return r.cluster.Status.Endpoint
	}
	var published []string
	for _, endpoint := range r.app.Status.Endpoints {
		if dialled := endpoint.Dialled() + "/" + string(endpoint.Protocol); (endpoint.Scope == api.ScopeSite || endpoint.Host != "") && !slices.Contains(published, dialled) {
			published = append(published, dialled)
		}
	}
	return text.List(published)
}

// How much a host needs a reader's eye, most first.
const (
	failing = iota
	working
	settled
)

func urgency(host *api.Host) int {
	switch progress := host.Status.Progress; {
	case isSilent(host), progress != nil && progress.Problem != "":
		return failing
	case progress == nil || !progress.Done:
		return working
	}
	return settled
}

func (r rollout) byUrgency() []*api.Host {
	return slices.SortedStableFunc(slices.Values(r.hosts), func(a, b *api.Host) int { return cmp.Compare(urgency(a), urgency(b)) })
}

func isSilent(host *api.Host) bool {
	return meta.IsStatusConditionFalse(host.Status.Conditions, api.HostConnected)
}

// Step says in one printable line what a claimed host is doing.
func Step(host *api.Host) string {
	switch progress := host.Status.Progress; {
	case isSilent(host):
		return "its agent does not answer"
	case progress == nil:
		return "waiting for its agent"
	case progress.Problem != "":
		return Clean(progress.Step + ": " + progress.Problem)
	default:
		return Clean(progress.Step)
	}
}
