package node

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/agent/hostos/simulated"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

func TestProgramsStartAfterWhatTheyWaitForAndAreAdopted(t *testing.T) {
	onBoth(t, func(r *rig) {
		did := r.follow(planFor("1", "v1"))
		r.wantInOrder(did, "keep certificates", "start etcd v1", "start kube-apiserver v1", "start kube-scheduler")
		r.wantInOrder(did, "start containerd", "start kubelet v1")
		r.wantInOrder(did, "start kube-apiserver v1", "start gateway")
		r.wantDone("1")

		r.stopAgent()
		r.progress, r.reading = nil, steadyInterval
		if did := strings.Join(r.follow(planFor("1", "v1")), ","); strings.Contains(did, "start") || len(r.progress) != 1 {
			r.t.Errorf("a new agent did %s, and said %+v", did, r.progress)
		}
		r.wantDone("1")
	})
}

func TestANewPeerOrOrderDisturbsNothingElse(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.follow(planFor("1", "v1"))
		r.want(r.follow(planFor("2", "v1", withWorker)))
		r.wantDone("2")
		r.want(r.follow(planFor("3", "v1", withWorker, func(n *protocol.Node) { n.Steward.Orders.Drain = []string{"w"} })))
		if r.wantDone("3"); r.cluster.Plan != "3" || !r.cluster.Nodes[1].Drained {
			r.t.Errorf("the steward says %+v", r.cluster)
		}
		r.wantInOrder(r.follow(planFor("4", "v1", func(n *protocol.Node) { n.Authority = "another" })), "keep certificates", "watch the cluster")
	})
}

func TestProgramsAreKeptWhileTheNextReleaseIsFetched(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.follow(planFor("1", "v1"))
		r.set(func() { r.gate = make(chan struct{}) })
		r.want(r.follow(planFor("2", "v2", withNewFlag)))
		r.want(r.follow(planFor("3", "v2", withNewFlag, withWorker)))
		r.Crash("kube-apiserver")
		r.want(r.after(10*time.Second), "start kube-apiserver v1")
		if last := r.last(); last.Step != "fetching the release" || len(r.cluster.Nodes) != 2 {
			r.t.Errorf("the host says %+v, and its steward %+v", last, r.cluster)
		}
		r.wantNeverDone("2")
		r.wantNeverDone("3")

		close(r.gate)
		r.wantInOrder(r.after(20*time.Second),
			"stop kube-scheduler", "stop kube-controller-manager", "stop kube-apiserver", "stop etcd",
			"start etcd v2", "start kube-apiserver v2", "new flag", "start kube-scheduler")
		r.wantDone("3")
	})
}

func TestAFounderThatHasYetToStartKeepsItsVoteWhileTheNextReleaseIsFetched(t *testing.T) {
	for data, want := range []bool{true, false} {
		onBoth(t, func(r *rig) {
			r.follow(planFor("1", "v1", func(n *protocol.Node) { n.ControlPlane.Etcd.Off = true }))
			r.set(func() { r.gate = make(chan struct{}) })
			did := r.follow(planFor("2", "v2", func(n *protocol.Node) {
				n.ControlPlane.Etcd = protocol.EtcdMembership{Data: data, Founding: true, Members: []string{"a"}}
			}))
			if slices.Contains(did, "start etcd v1") != want {
				r.t.Errorf("with data %d the host did %q", data, did)
			}
		})
	}
}

func withNewFlag(n *protocol.Node) {
	n.Options = map[protocol.Tier]protocol.Options{protocol.TierAPI: {Args: map[api.Program]map[string]string{api.ProgramAPIServer: {"new": "flag"}}}}
}

func TestAHostThatBootsInMidUpgradeStartsWhatItHas(t *testing.T) {
	boot := func(r *rig, plan *protocol.Node) []string {
		r.stopAgent()
		r.PowerOff()
		r.down = true
		return r.follow(plan)
	}
	onBoth(t, func(r *rig) {
		r.follow(planFor("1", "v1"))
		did := boot(r, planFor("2", "v2", withNewFlag))
		r.wantInOrder(did, "start etcd v1", "start kube-apiserver v1", "start kube-scheduler")
		if !slices.Contains(did, "start kubelet v1") || slices.Contains(did, "new flag") || !strings.Contains(r.last().Problem, "no manager answers") {
			r.t.Errorf("the host did %q, and says %+v", did, r.last())
		}

		r.t.Log("the old etcd makes no new data")
		did = boot(r, planFor("3", "v2", func(n *protocol.Node) {
			n.ControlPlane.Etcd = protocol.EtcdMembership{Data: 1, Restore: &protocol.Restore{}}
		}))
		if slices.Contains(did, "start etcd v1") || !slices.Contains(did, "start kubelet v1") || r.Exists(kubeconf.Host{Dir: r.Dir()}.EtcdData(1)) {
			r.t.Errorf("the host did %q", did)
		}

		r.t.Log("a note that is behind the files takes nothing back")
		if err := r.Install(planFor("4", "v3"), nil); err != nil {
			r.t.Fatal(err)
		}
		r.wantInOrder(boot(r, planFor("5", "v4")), "start etcd v3")
		for _, digest := range []string{"2", "3", "5"} {
			r.wantNeverDone(digest)
		}
	})
}

func TestEtcdRestartsOnlyWhenTheMajorityCanSpareIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world, names := simulated.NewWorld(), []string{"a", "b", "c"}
		as := func(name string) func(*protocol.Node) {
			return func(n *protocol.Node) {
				n.Claim, n.Self, n.ControlPlane.Etcd.Members = name, peer(name, api.ControlPlaneGroup), names
				n.Peers = append(n.Peers, peer("b", api.ControlPlaneGroup), peer("c", api.ControlPlaneGroup))
			}
		}
		a, b, c := newRig(t, world, "a"), newRig(t, world, "b"), newRig(t, world, "c")
		a.follow(planFor("1", "v1", as("a")))
		b.follow(planFor("1", "v1", as("b")))
		a.after(0)
		if did := a.follow(planFor("2", "v2", as("a"))); slices.Contains(did, "stop etcd") || slices.Contains(did, "stop kube-apiserver") {
			t.Errorf("with one member down, another did %q", did)
		}
		a.wantNeverDone("2")
		c.follow(planFor("1", "v1", as("c")))
		a.wantInOrder(a.after(time.Second), "stop etcd", "start etcd v2")
		a.wantDone("2")
	})
}

func TestAPanicFailsOneDutyLoudly(t *testing.T) {
	for _, duty := range []string{"network", "volumes"} {
		onBoth(t, func(r *rig) {
			r.follow(planFor("1", "v1"))
			r.set(func() { r.failing[duty] = errors.New("a bug") })
			r.follow(planFor("2", "v1", withWorker, func(n *protocol.Node) { n.Authority = "another" }))
			r.Crash("containerd")
			r.wantInOrder(r.after(time.Minute), "start containerd")
			if last := r.last(); !strings.Contains(last.Problem, "panicked: a bug") || !strings.Contains(last.Step, duty) || r.cluster.Plan != "2" {
				r.t.Errorf("the host says %+v, and its steward %+v", last, r.cluster)
			}
			r.set(func() { clear(r.failing) })
			r.after(time.Minute)
			if r.wantDone("2"); !strings.Contains(r.log.String(), "rig_test.go") || !strings.Contains(r.log.String(), "this is a fault in Muster") {
				r.t.Errorf("the log lacks the stack or the alarm: %s", &r.log)
			}
		})
	}
}

func TestAFailureOfNetworkPolicyReachesTheReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, simulated.NewWorld(), "a")
		r.polled = true
		r.follow(planFor("1", "v1"))
		r.set(func() { r.failing["netpolicy"] = errors.New("nft refuses the rules") })
		r.after(2 * steadyInterval)
		r.wantDone("1")
		r.follow(planFor("2", "v1", withWorker))
		r.wantNeverDone("2")
		if r.after(patience); r.last().Program != "netpolicy" || r.last().Problem != "nft refuses the rules" {
			t.Errorf("the host says %+v", r.last())
		}
	})
}

func TestAKubeletThatHangsIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, simulated.NewWorld(), "a")
		r.polled = true
		r.follow(planFor("1", "v1"))
		r.set(func() { r.failing["kubelet"] = errors.New("it does not answer") })
		if r.after(2 * patience); r.last().Program != "kubelet" || r.last().Problem != "it does not answer" {
			t.Errorf("the host says %+v", r.last())
		}
	})
}

func TestAnAPIServerIsEndedForADeadEtcdButNotForASlowHost(t *testing.T) {
	for cause, want := range map[error]bool{syscall.ECONNREFUSED: true, context.DeadlineExceeded: false} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, simulated.NewWorld(), "a")
			r.polled = true
			r.follow(planFor("1", "v1"))
			r.set(func() { r.failing[hostos.OfEtcdPort] = &net.OpError{Op: "dial", Err: cause} })
			if did := r.after(4 * tolerance); slices.Contains(did, "start kube-apiserver v1") != want {
				t.Errorf("for %q the host did %q", cause, did)
			}
		})
	}
}

func TestAnAPIServerThatIsStuckInItsCheckOfServicesIsRestartedOnce(t *testing.T) {
	for failed, want := range map[string]int{serviceRepair: 1, "informer-sync " + serviceRepair: 0, "etcd": 0} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, simulated.NewWorld(), "a")
			r.polled = true
			r.follow(planFor("1", "v1"))
			r.set(func() { r.failing["kube-apiserver"] = hostos.Refusal{Failed: strings.Fields(failed)} })
			if did := r.after(patience); strings.Count(strings.Join(did, "\n"), "start kube-apiserver") != want {
				t.Errorf("for %q the host did %q", failed, did)
			}
		})
	}
}

func TestAHostRebootsOnceAndStopsWhatItNoLongerRuns(t *testing.T) {
	onBoth(t, func(r *rig) {
		r.follow(planFor("1", "v1"))
		rebooted := func(n *protocol.Node) { n.Reboot = 1 }
		r.wantInOrder(r.follow(planFor("2", "v1", rebooted)), "stop kube-apiserver", "stop etcd", "start etcd v1")
		r.wantDone("2")
		r.stopAgent()
		if did := r.follow(planFor("2", "v1", rebooted)); slices.Contains(did, "stop etcd") {
			r.t.Errorf("the next agent did %q", did)
		}
		r.want(r.follow(planFor("3", "v1", rebooted, func(n *protocol.Node) { n.ControlPlane.Etcd.Off, n.Front, n.Steward = true, nil, nil })),
			"stop jump", "stop gateway", "stop kube-scheduler", "stop kube-controller-manager", "stop kube-apiserver", "stop etcd")
	})
}

func TestAWipeStopsEverythingAndErasesNoDataUnasked(t *testing.T) {
	onBoth(t, func(r *rig) {
		plan := planFor("1", "v1")
		r.follow(plan)
		r.AddVolume("shop/db")
		r.stopAgent()
		if err := Wipe(r.t.Context(), r, plan); err == nil || r.Running() != "" || len(r.Volumes()) != 1 {
			r.t.Errorf("without the order the wipe gave %v, and left %q and %q", err, r.Running(), r.Volumes())
		}
		plan.EraseVolumes = true
		if err := Wipe(r.t.Context(), r, plan); err != nil || len(r.Volumes())+len(r.Installed()) > 0 {
			r.t.Errorf("with it the wipe gave %v, and left %q", err, r.Volumes())
		}
	})
}
