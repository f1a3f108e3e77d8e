package api

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Blocker returns the condition that best says how the cluster stands: Ready unless that is true, and then RolledOut.
// It is empty before a manager has looked at the cluster.
func (c *Cluster) Blocker() metav1.Condition {
	var blocker metav1.Condition
	for _, conditionType := range []string{ClusterRolledOut, ClusterReady} {
		found := meta.FindStatusCondition(c.Status.Conditions, conditionType)
		if found != nil && (blocker.Status != metav1.ConditionFalse || found.Status != metav1.ConditionTrue) {
			blocker = *found
		}
	}
	return blocker
}
