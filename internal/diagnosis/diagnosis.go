// Package diagnosis reads a resource's status as a person would: how it stands, why, and what to run next.
// The console, `muster describe` and `muster support-bundle` all go by it.
package diagnosis

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

// Level says whether somebody must act.
type Level string

// The levels, from the best.
const (
	Fine Level = "fine"
	// Busy passes by itself.
	Busy Level = "busy"
	// Warning works for now, and will not mend itself.
	Warning Level = "warning"
	Blocked Level = "blocked"
)

// NeedsAttention reports whether somebody must act.
func (l Level) NeedsAttention() bool { return l == Warning || l == Blocked }

// Diagnosis is how one resource stands.
type Diagnosis struct {
	Level Level `json:"level"`
	// State is one word: for a Host one of the states in host.go, for the others a condition's reason.
	State string `json:"state"`
	// Cause may be an agent's word.
	Cause string `json:"cause,omitempty"`
	// Next is a command that changes nothing. What does is left to Cause, which can say when it is safe.
	Next string `json:"next,omitempty"`
}

// OfCondition judges a condition of any type, known to this build or not.
func OfCondition(c metav1.Condition) Level {
	switch {
	case c.Type == api.Stalled && c.Status == metav1.ConditionTrue:
		return Blocked
	case c.Type == api.Stalled, c.Type == api.Reconciling, c.Type == api.ClusterAddOnsReady && c.Status == metav1.ConditionUnknown:
		return Busy
	case c.Status == metav1.ConditionUnknown:
		return Warning
	case c.Type == api.PoolExhausted && c.Status == metav1.ConditionTrue:
		return Warning
	case c.Type == api.PoolExhausted, c.Status == metav1.ConditionTrue:
		return Fine
	}
	switch c.Reason {
	case api.ReasonProgressing, api.ReasonWaitingForHosts, api.ReasonWaitingForCluster, api.ReasonDeleting,
		api.ReasonRepairPending, api.ReasonReissuing, api.ReasonRestartingPrograms, api.ReasonRetiring, api.ReasonWaitingForWindow, api.ReasonSoaking:
		return Busy
	case api.ReasonPaused, api.ReasonHostsMismatched:
		return Warning
	}
	switch c.Type {
	case api.ClusterReady, api.ClusterRolledOut, api.ClusterQuorum, api.HostConnected, api.HostChecksPassed:
		return Blocked
	}
	return Warning
}

// OfCluster puts a lost quorum first, then what blocks the cluster, and then any other condition that needs attention.
func OfCluster(cluster *api.Cluster) Diagnosis {
	blocker := cluster.Blocker()
	if blocker.Type == "" {
		return unseen()
	}
	if lost := meta.FindStatusCondition(cluster.Status.Conditions, api.ClusterQuorum); lost != nil && lost.Reason == api.ReasonQuorumLost {
		blocker = *lost
	} else if !OfCondition(blocker).NeedsAttention() {
		blocker = cmp.Or(firstTrouble(cluster.Status.Conditions), blocker)
	}
	d := from(blocker)
	hosts := word(fmt.Sprintf("%s=%s,%s=%s", api.LabelNamespace, cluster.Namespace, api.LabelCluster, cluster.Name))
	switch {
	case d.Level == Fine:
		d.Next = "muster kubeconfig " + word(cluster.Name) + " -n " + word(cluster.Namespace)
	case d.State == api.ReasonNoTemplate:
		d.Next = "muster get clustertemplates"
	case d.State == api.ReasonHostsMismatched:
		d.Next = "muster get hosts --show-labels -l " + hosts
	case d.State != api.ReasonUnschedulable && d.State != api.ReasonWaitingForHosts:
		d.Next = "muster get hosts -o wide -l " + hosts
	}
	return d
}

// OfApp goes by the App's one condition.
func OfApp(app *api.App) Diagnosis {
	ready := meta.FindStatusCondition(app.Status.Conditions, api.AppReady)
	if ready == nil {
		return unseen()
	}
	d := from(*ready)
	switch d.State {
	case api.ReasonWaitingForCluster, api.ReasonHostSilent:
		d.Next = "muster describe cluster " + word(app.Spec.Cluster) + " -n " + word(app.Namespace)
	case api.ReasonSecretMissing:
		d.Next = "muster get secrets -n " + word(app.Namespace)
	}
	return d
}

// OfTemplate goes by its rollout.
func OfTemplate(template *api.ClusterTemplate) Diagnosis {
	rolledOut := meta.FindStatusCondition(template.Status.Conditions, api.ClusterRolledOut)
	if rolledOut == nil {
		return unseen()
	}
	d := from(*rolledOut)
	d.Next = "muster rollout status template/" + word(template.Name)
	return d
}

// OfPool says whether the Pool has anything left to give.
func OfPool(pool *api.Pool) Diagnosis {
	if trouble := firstTrouble(pool.Status.Conditions); trouble.Type != "" {
		return Diagnosis{Level: Warning, State: trouble.Type, Cause: trouble.Message}
	}
	return Diagnosis{Level: Fine, State: api.ReasonReady}
}

func unseen() Diagnosis {
	return Diagnosis{Level: Busy, State: "Pending", Cause: "no manager has looked at it yet"}
}

func from(c metav1.Condition) Diagnosis {
	return Diagnosis{Level: OfCondition(c), State: c.Reason, Cause: c.Message}
}

// firstTrouble returns an empty condition if none needs attention.
func firstTrouble(conditions []metav1.Condition) metav1.Condition {
	for _, c := range conditions {
		if OfCondition(c).NeedsAttention() && c.Type != api.Stalled {
			return c
		}
	}
	return metav1.Condition{}
}
