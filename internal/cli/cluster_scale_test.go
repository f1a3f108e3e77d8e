package cli

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

func TestRemovingAHostNeverTakesAnotherAlong(t *testing.T) {
	for name, c := range map[string]struct {
		scaling     scaling
		earlier     []string
		rolledOut   metav1.ConditionStatus
		count       int32
		removeFirst []string
	}{
		"one that counts":            {scaling{remove: []string{"h3"}}, []string{"h9"}, metav1.ConditionTrue, 2, []string{"h3"}},
		"the same command again":     {scaling{remove: []string{"h3"}}, []string{"h3"}, metav1.ConditionFalse, 3, []string{"h3"}},
		"one that stays for data":    {scaling{remove: []string{"h3"}, uncounted: []string{"h3"}}, nil, metav1.ConditionFalse, 3, []string{"h3"}},
		"while another has not left": {scaling{remove: []string{"h2"}}, []string{"h1"}, metav1.ConditionFalse, 2, []string{"h1", "h2"}},
	} {
		cluster := &api.Cluster{
			Spec:   api.ClusterSpec{Workers: []api.WorkerGroup{{Name: "general", HostGroup: api.HostGroup{Count: 3, RemoveFirst: c.earlier}}}},
			Status: api.ClusterStatus{Conditions: []metav1.Condition{{Type: api.ClusterRolledOut, Status: c.rolledOut}}},
		}
		if err := c.scaling.edit(cluster); err != nil {
			t.Fatal(err)
		}
		if group := cluster.Spec.Workers[0]; group.Count != c.count || !slices.Equal(group.RemoveFirst, c.removeFirst) {
			t.Errorf("%s: the count is %d, and %v go first", name, group.Count, group.RemoveFirst)
		}
	}
}
