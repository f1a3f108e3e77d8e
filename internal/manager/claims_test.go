package manager_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/managertest"
)

func TestClusterHoldsNothingUntilAllOfItFits(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(4)
	s.CreateCluster("shop", 3, 2)
	cluster, why := s.AwaitReason("shop", api.ReasonUnschedulable)
	if ready := cluster.Status.Conditions[0]; ready.Type != api.ClusterReady || ready.Status != metav1.ConditionFalse || !strings.Contains(why, "shop") {
		t.Errorf("the condition is %+v", ready)
	}
	s.CheckStore(0)

	s.AddHosts(1)
	cluster, _ = s.AwaitReason("shop", api.ReasonReady)
	s.CheckStore(5)
	if cluster.Status.Version != managertest.Version || cluster.Spec.Version != "" {
		t.Errorf("the version is %q in status and %q in spec", cluster.Status.Version, cluster.Spec.Version)
	}
	s.AddRelease("v1.35.0")
	s.PatchSpec("shop", `{"workers": [{"name": "general", "count": 1}]}`)
	if cluster, _ = s.AwaitReason("shop", api.ReasonReady); cluster.Status.Version != managertest.Version {
		t.Errorf("a new Release moved the cluster to %s", cluster.Status.Version)
	}
	s.CheckStore(4)
}

func TestWaitingClustersAreServedByAgeAndBlockNoOther(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	for _, cluster := range []struct {
		name    string
		workers int32
	}{{"huge", 50}, {"z-older", 0}, {"a-younger", 0}} {
		s.CreateCluster(cluster.name, 1, cluster.workers)
		s.AwaitReason(cluster.name, api.ReasonUnschedulable)
	}
	s.AddHosts(1)
	s.AwaitReason("z-older", api.ReasonReady)
	s.AwaitReason("a-younger", api.ReasonUnschedulable)
	s.CheckStore(1)
}

func TestClustersMadeInOneInstantShareNoHost(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(12)
	var creating sync.WaitGroup
	for i := range 6 {
		creating.Go(func() { s.CreateCluster(fmt.Sprint("c", i), 1, 1) })
	}
	creating.Wait()
	for i := range 6 {
		name := fmt.Sprint("c", i)
		s.AwaitReason(name, api.ReasonReady)
		for _, host := range s.HostsOf(name) {
			if running := machines[host].Running(); running != "default/"+name {
				t.Errorf("%s is held by %s and runs %q", host, name, running)
			}
		}
	}
	s.CheckStore(12)
}

func TestClusterNeverTakesBackAHostThatHasMovedOn(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(2)
	s.CreateCluster("first", 1, 1)
	s.AwaitReason("first", api.ReasonReady)
	s.PatchSpec("first", `{"workers": [{"name": "general", "count": 0}]}`)
	s.CreateCluster("second", 1, 0)
	s.AwaitReason("second", api.ReasonReady)
	moved := s.HostsOf("second")[0]

	s.StopManager()
	s.StartManager()
	s.PatchSpec("first", `{"workers": [{"name": "general", "count": 1}]}`)
	s.AwaitReason("first", api.ReasonUnschedulable)
	if running := machines[moved].Running(); running != "default/second" || slices.Contains(s.HostsOf("first"), moved) {
		t.Errorf("%s runs %q", moved, running)
	}
}

func TestLostRepliesAndRestartsClaimNoSecondHost(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(10)
	random := rand.New(rand.NewPCG(1, 2))
	s.Backend.SetFaults(func() memkv.Fault {
		return []memkv.Fault{memkv.None, memkv.None, memkv.None, memkv.LoseReply, memkv.LoseReply, memkv.LoseRequest}[random.IntN(6)]
	})
	s.CreateCluster("shop", 3, 2)
	for range 3 {
		s.StopManager()
		s.StartManager()
	}
	s.Backend.SetFaults(nil)
	s.AwaitReason("shop", api.ReasonReady)
	s.CheckStore(5)
}

func TestSiteAtRestWritesNothingEvenAcrossRestarts(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(6)
	s.CreateCluster("shop", 3, 2)
	s.CreateCluster("waiting", 3, 2)
	s.AwaitReason("shop", api.ReasonReady)
	s.AwaitReason("waiting", api.ReasonUnschedulable)
	// An agent answers a check on the stream that carries its reports, so the answer comes after those that it has sent.
	revision := func() uint64 {
		for name := range machines {
			s.Eventually(name+" answers", func() error {
				_, err := s.CheckHost(t.Context(), name)
				return err
			})
		}
		s.Settle()
		result, err := s.Check(t.Context())
		s.Must(err)
		return result.Revision
	}
	var settled uint64
	s.Eventually("writes stop", func() error {
		settled = revision()
		if now := revision(); now != settled {
			return fmt.Errorf("the revision went from %d to %d", settled, now)
		}
		return nil
	})
	s.StopManager()
	s.StartManager()
	revision()
	if now := revision(); now != settled+2 {
		t.Errorf("a restart of the manager wrote %d revisions, where leaving and joining the Members take two", now-settled)
	}
}
