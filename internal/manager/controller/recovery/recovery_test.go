package recovery_test

import (
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/manager/record"
)

func TestNothingMovesUntilTheResume(t *testing.T) {
	s := newSite(t, 3)
	s.ready("kept", 0)
	s.ready("doomed", 0)
	doomed := s.HostsOf("doomed")
	_, err := s.Hosts().Create(t.Context(), &api.Host{
		ObjectMeta: metav1.ObjectMeta{Name: "boxed"},
		Spec:       api.HostSpec{BMC: &api.BMC{Address: "redfish://127.0.0.1:1", Credentials: api.SecretRef{Namespace: "default", Name: "none"}}},
	}, metav1.CreateOptions{})
	s.Must(err)
	saved, revision := s.backUp(), s.Records().Revision()
	s.restore(saved)
	s.awaitReview(difference(api.SilentHosts, "", "boxed"))
	s.Must(s.AcceptHost(t.Context(), "boxed"))
	s.awaitReview()

	s.Must(s.Clusters("default").Delete(t.Context(), "doomed", metav1.DeleteOptions{}))
	s.CreateCluster("young", 1, 0)
	for _, name := range []string{"kept", "doomed", "young"} {
		s.AwaitReason(name, api.ReasonFrozen)
	}
	_, err = s.Power(t.Context(), "boxed", api.PowerActionOn)
	s.wantWords(fmt.Sprint(err), "frozen")
	s.First.AwaitLink(doomed[0])
	s.wantRunning("doomed", doomed)
	s.CheckStore(2)
	if now := s.Records().Revision(); now < revision+1e9 {
		t.Errorf("the revision went from %d to %d, so old resourceVersions may come round again", revision, now)
	}

	s.resume()
	s.AwaitReason("kept", api.ReasonReady)
	s.AwaitReason("young", api.ReasonReady)
	s.AwaitHost(doomed[0], "is wiped", func(host *api.Host) bool { return host.Labels[api.LabelCluster] != "doomed" })

	s.restore(s.backUp())
	if review, err := s.ReviewRestore(t.Context()); err != nil || review.Epoch != 2 || !review.Frozen {
		t.Errorf("after another restore the review is %+v (%v)", review, err)
	}
}

func TestNothingOfANewerClusterIsWipedOrReissued(t *testing.T) {
	s := newSite(t, 4)
	saved := s.backUp()
	lost := s.ready("lost", 1)
	hosts := s.HostsOf("lost")
	for _, name := range hosts {
		s.machines[name].StopAgent()
	}
	s.restore(saved)
	s.awaitReview(difference(api.SilentHosts, "", hosts...))
	s.resume()

	t.Log("while its hosts are silent, any address may be the cluster's")
	s.CreateCluster("young", 1, 0)
	s.awaitRefusal("young", "have not reported since (2)")
	s.wantWords(fmt.Sprint(s.Hosts().Delete(t.Context(), hosts[0], metav1.DeleteOptions{})), "muster host forget")

	t.Log("one host's word covers the addresses, but the other may have gone to a third cluster")
	s.machines[hosts[0]].Start()
	s.awaitRefusal("young", "have not reported since (1)")
	s.machines[hosts[1]].Start()
	said := s.awaitReview(difference(api.UnknownCluster, "default/lost", hosts...))
	s.wantWords(said, lost.Status.PodCIDRs[0], lost.Status.Addresses[0])
	young, _ := s.AwaitReason("young", api.ReasonReady)
	s.wantApart(lost, young, hosts)
	s.wantWords(fmt.Sprint(s.AcceptHost(t.Context(), hosts[0])), "has reported")

	t.Log("neither a pin nor a need for hosts gets at it, even once it is silent again")
	s.machines[hosts[0]].StopAgent()
	s.CreateCluster("greedy", 1, 1)
	s.awaitRefusal("greedy", "quarantined")
	s.PatchSpec("greedy", fmt.Sprintf(`{"workers": [], "network": {"podCIDRs": [%q]}}`, lost.Status.PodCIDRs[0]))
	s.awaitRefusal("greedy", "newer than the backup")
	s.wantRunning("lost", hosts)

	t.Log("wiping its hosts by hand frees it all")
	for _, name := range hosts {
		s.machines[name].StopAgent()
		s.Must(agent.Wipe(t.Context(), s.machines[name].Config, false))
		s.machines[name].Start()
	}
	s.awaitReview()
	s.AwaitReason("greedy", api.ReasonReady)
}

func TestAChangedClusterGetsNoOldPlan(t *testing.T) {
	s := newSite(t, 4)
	s.ready("shop", 1)
	saved := s.backUp()
	const grown = `{"workers": [{"name": "general", "count": 2}]}`
	s.PatchSpec("shop", grown)
	s.AwaitReason("shop", api.ReasonReady)
	hosts := s.HostsOf("shop")
	var plans, claims []string
	for _, name := range hosts {
		status := s.AwaitPhase(name, api.HostClaimed).Status
		plans, claims = append(plans, status.Progress.Plan), append(claims, fmt.Sprint(*status.Claim))
	}

	s.restore(saved)
	s.wantWords(s.awaitReview(difference(api.ChangedCluster, "default/shop", hosts...)), "not in the store", "runs 2 hosts and its spec asks for 1")
	s.resume()
	s.ready("bystander", 0)
	s.AwaitReason("shop", api.ReasonFrozen)
	if now := s.plans(hosts); !slices.Equal(now, plans) {
		t.Fatalf("the hosts followed %v and follow %v", plans, now)
	}
	s.wantWords(fmt.Sprint(s.AcceptCluster(t.Context(), "default", "shop")), "latest manifest")

	s.PatchSpec("shop", grown)
	s.Must(s.AcceptCluster(t.Context(), "default", "shop"))
	s.AwaitReason("shop", api.ReasonReady)
	s.awaitReview()
	for i, name := range hosts {
		if claim := fmt.Sprint(*s.AwaitPhase(name, api.HostClaimed).Status.Claim); claim != claims[i] {
			t.Errorf("%s had the claim %s and has %s", name, claims[i], claim)
		}
	}
	s.CheckStore(4)
}

func TestAHostThatMovedBetweenClustersStaysWhereItIs(t *testing.T) {
	s := newSite(t, 3)
	s.ready("giver", 1)
	s.ready("taker", 0)
	saved := s.backUp()
	change := func() {
		s.PatchSpec("giver", `{"workers": []}`)
		s.PatchSpec("taker", `{"workers": [{"name": "general", "count": 1}]}`)
	}
	giver := s.HostsOf("giver")
	change()
	s.AwaitReason("giver", api.ReasonReady)
	s.AwaitReason("taker", api.ReasonReady)
	taker := s.HostsOf("taker")

	s.restore(saved)
	s.wantWords(s.awaitReview(difference(api.ChangedCluster, "default/giver", giver...), difference(api.ChangedCluster, "default/taker", taker...)), "no longer in it")
	change()
	s.resume()
	for _, name := range []string{"taker", "giver"} {
		s.Must(s.AcceptCluster(t.Context(), "default", name))
		s.AwaitReason(name, api.ReasonReady)
		s.wantRunning("taker", taker)
	}
	s.awaitReview()
	s.CheckStore(3)
}

func TestDeletingAClusterAgainSparesItsSuccessor(t *testing.T) {
	s := newSite(t, 1)
	s.ready("old", 0)
	saved := s.backUp()
	s.DeleteCluster("old")
	s.ready("successor", 0)

	s.restore(saved)
	successor := difference(api.UnknownCluster, "default/successor", "h1")
	s.awaitReview(difference(api.ChangedCluster, "default/old", "h1"), successor)
	s.resume()
	s.wantWords(fmt.Sprint(s.AcceptCluster(t.Context(), "default", "old")), "delete it again")
	s.DeleteCluster("old")
	s.awaitReview(successor)
	s.AwaitPhase("h1", api.HostQuarantined)
	s.wantRunning("successor", []string{"h1"})
}

func TestAHostThatWasEnrolledAfterTheBackupIsNoticed(t *testing.T) {
	s := newSite(t, 0)
	saved := s.backUp()
	s.machines = s.AddHosts(1)
	lost := s.ready("lost", 0)
	late := s.machines["h1"]

	s.restore(saved)
	s.awaitReview(difference(api.UnknownHosts, "", "h1"))
	s.resume()
	s.AddHosts(1)
	s.CreateCluster("young", 1, 0)
	s.awaitRefusal("young", "have not reported")

	late.StopAgent()
	_, err := agent.Join(t.Context(), late.Config)
	s.Must(err)
	late.Start()
	s.awaitReview(difference(api.UnknownCluster, "default/lost", "h1"))
	young, _ := s.AwaitReason("young", api.ReasonReady)
	s.wantApart(lost, young, []string{"h1"})
	s.wantRunning("lost", []string{"h1"})

	late.Kill()
	s.Must(s.ForgetHost(t.Context(), "h1"))
	s.Eventually("its UnverifiedHost is gone", func() error {
		if record.IsUnverified(s.Records(), "h1") {
			return fmt.Errorf("the store still has it")
		}
		return nil
	})
}
