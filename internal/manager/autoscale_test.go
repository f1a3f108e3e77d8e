package manager_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
)

func (s fleetSite) setPods(pods, stuck int) {
	s.T.Helper()
	s.Eventually("the API answers", func() error {
		return wantEqual(s.machines[record.AllocationFor(s.Records(), s.cluster("shop")).Steward].SetPods(pods, stuck), true)
	})
}

// awaitSize waits until the cluster shop has so many workers, and its condition Autoscaled some words.
func (s fleetSite) awaitSize(workers int, words string) []string {
	s.T.Helper()
	s.Eventually(fmt.Sprintf("shop has %d workers and says %q", workers, words), func() error {
		cluster := s.cluster("shop")
		said := meta.FindStatusCondition(cluster.Status.Conditions, api.ClusterAutoscaled)
		if said == nil || !strings.Contains(said.Message, words) || int(cluster.InEffect().Workers[0].Count) != workers || len(s.HostsOf("shop")) != 1+workers {
			return fmt.Errorf("it has %v and says %+v", s.HostsOf("shop"), said)
		}
		return nil
	})
	if cluster, _ := s.AwaitReason("shop", api.ReasonReady); cluster.Spec.Workers[0].Count != 0 {
		s.T.Errorf("the count %d was written into the spec", cluster.Spec.Workers[0].Count)
	}
	return slices.DeleteFunc(s.HostsOf("shop"), func(host string) bool { return host == "h1" })
}

const autoscaled = "controlPlane: {count: 1}, workers: [{name: general, autoscale: {min: %d, max: %d}}]"

func TestAGroupGrowsFromZeroWithinItsLimitsAndGivesEmptyHostsBack(t *testing.T) {
	s := newFleetSite(t, 5)
	setQuota := func(hosts int) {
		_, err := s.Tenants().Patch(t.Context(), "default", types.ApplyPatchType, fmt.Appendf(nil, "{apiVersion: muster.dev/v1, kind: Tenant, metadata: {name: default}, spec: {maxHosts: %d}}", hosts), forced)
		s.Must(err)
	}
	setQuota(3)
	s.Must(s.tryCluster("shop", fmt.Sprintf(autoscaled, 0, 3)))
	s.awaitSize(0, "no pod waits")

	s.setPods(9, 0)
	s.awaitSize(2, "may hold 3")
	setQuota(9)
	s.awaitSize(3, "has its most of 3 hosts")
	s.Must(s.tryCluster("shop", fmt.Sprintf(autoscaled, 0, 9)))
	workers := s.awaitSize(4, "no free host")

	s.says(s.tryCluster("shop", "controlPlane: {count: 1}, workers: [{name: general, count: 0}]"), "would lose all its hosts")
	if !s.machines[workers[2]].AddVolume("data") {
		t.Fatal("no volume was made")
	}
	s.PatchSpec("shop", `{"paused": true}`)
	s.setPods(0, 0)
	if s.Settle(); len(s.HostsOf("shop")) != 5 {
		t.Errorf("a paused cluster has shrunk to %v", s.HostsOf("shop"))
	}
	s.PatchSpec("shop", `{"paused": false}`)
	if left := s.awaitSize(1, "no pod waits"); left[0] != workers[2] {
		t.Errorf("%s holds the data, and %s is left", workers[2], left)
	}
	s.Must(s.tryCluster("shop", fmt.Sprintf(autoscaled, 2, 9)))
	s.awaitSize(2, "no pod waits")
}

func TestAGroupGrowsOnlyOnceForAPodThatGrowingDoesNotHelp(t *testing.T) {
	s := newFleetSite(t, 5)
	s.Must(s.tryCluster("shop", fmt.Sprintf(autoscaled, 0, 4)))
	s.awaitSize(0, "no pod waits")
	grown := func() (times int32) {
		events, err := s.Events("default").List(t.Context(), metav1.ListOptions{})
		s.Must(err)
		for _, event := range slices.DeleteFunc(events.Items, func(e corev1.Event) bool {
			return e.Reason != "Growing" || !strings.Contains(e.Message, "default/stuck")
		}) {
			times += event.Count
		}
		return times
	}
	s.setPods(0, 1)
	s.awaitSize(0, "in vain")
	// Neither another manager nor the pod's successor tries again.
	s.setPods(0, 0)
	s.awaitSize(0, "no pod waits")
	s.First.Kill()
	s.StartManager()
	s.setPods(1, 1)
	s.awaitSize(1, "in vain")
	if s.Settle(); grown() != 1 {
		t.Errorf("it has grown %d times for that pod", grown())
	}
	s.Must(s.tryCluster("shop", fmt.Sprintf(autoscaled, 0, 3)))
	s.Eventually("a changed group tries once more", func() error { return wantEqual(grown(), 2) })
	s.DeleteCluster("shop")
	s.Eventually("its Scaling goes", func() error { return wantEqual(len(slices.Collect(record.Scalings.All(s.Records()))), 0) })
}
