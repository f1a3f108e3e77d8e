package node

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/agent/hostos/simulated"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// versioned is a rig whose programs have the versions in their digests.
type versioned struct{ *rig }

func onVersioned(t *testing.T, story func(versioned)) {
	synctest.Test(t, func(t *testing.T) { story(versioned{newRig(t, simulated.NewWorld(), "a")}) })
}

func (v versioned) follow(plan *protocol.Node) []string {
	if v.runner == nil {
		v.runner = New(v, v, reporter(v), slog.New(slog.DiscardHandler))
	}
	v.runner.Follow(plan)
	return v.after(20 * time.Second)
}

func (v versioned) StepOf(_ context.Context, plan *protocol.Node, program string) (*hostos.Step, error) {
	for _, file := range plan.Release.Files {
		if has := v.Executable(program); file.Name == program && has != "" && has != file.Digest {
			return &hostos.Step{From: strings.TrimPrefix(has, program+"@"), To: strings.TrimPrefix(file.Digest, program+"@")}, nil
		}
	}
	return nil, nil
}

func (v versioned) RemovePods(context.Context) error {
	v.note("remove pods")
	return v.failure("removal")
}

func (v versioned) KillPods(context.Context) error {
	v.note("kill pods")
	return v.failure("killing")
}

func (v versioned) Erase(path string) error {
	v.note("erase " + path)
	return v.rig.Erase(path)
}

func (versioned) Facts() api.HostFacts {
	return api.HostFacts{CPU: resource.MustParse("4"), Memory: resource.MustParse("8Gi")}
}

func running(program, version string) func(*protocol.Node) {
	return func(n *protocol.Node) {
		file := api.ReleaseFile{Name: program, Digest: program + "@" + version}
		if n.Release.Files[0].Name == program {
			n.Release.Files[0] = file
		} else {
			n.Release.Files = append(n.Release.Files, file)
		}
	}
}

func TestPodsEndOnlyForAStepThatContainerdDoesNotSupport(t *testing.T) {
	onVersioned(t, func(v versioned) {
		v.follow(planFor("1", "v1", running("containerd", "v1.7.29")))
		v.want(v.follow(planFor("2", "v1", running("containerd", "v2.3.7"))), "stop containerd", "start containerd v2.3.7")

		v.want(v.follow(planFor("3", "v1", running("containerd", "v1.6.20"))), "stop kubelet", "remove pods", "stop containerd", "kill pods",
			"erase "+kubeconf.ContainerdState, "erase /simulated/node/containerd", "start containerd v1.6.20", "start kubelet v1")

		v.set(func() {
			v.failing["removal"], v.failing["killing"] = errors.New("no answer"), errors.New("a process does not end")
		})
		v.wantInOrder(v.follow(planFor("4", "v1", running("containerd", "v2.3.7"))), "stop kubelet", "remove pods", "stop containerd")
		if v.Check("containerd").Running || v.Check("kubelet").Running || !v.Check("etcd").Running {
			t.Error("while an old pod is left, containerd and the kubelet must not run, and etcd must")
		}
		v.stopAgent()
		v.set(func() { clear(v.failing) })
		v.wantInOrder(v.follow(planFor("4", "v1", running("containerd", "v2.3.7"))), "kill pods", "start containerd v2.3.7", "start kubelet v1")
		v.wantDone("4")
	})
}

func TestAnEtcdThatCannotTakeTheDataIsNotInstalled(t *testing.T) {
	onVersioned(t, func(v versioned) {
		v.follow(planFor("1", "v1", running("etcd", "v3.6.4")))
		if err := v.Write(kubeconf.Host{Dir: v.Dir()}.EtcdData(0), nil); err != nil {
			t.Fatal(err)
		}
		for version, why := range map[string]string{"v3.5.21": "cannot go back", "v3.8.0": "cannot skip"} {
			v.want(v.follow(planFor(version, "v1", running("etcd", version))))
			if v.after(time.Minute); !strings.Contains(v.last().Problem, why) {
				t.Errorf("for %s the host reports %+v", version, v.last())
			}
		}
		v.stopAgent()
		v.PowerOff()
		v.wantInOrder(v.follow(planFor("v3.8.0", "v1", running("etcd", "v3.8.0"))), "start etcd v3.6.4", "start kube-apiserver v1")
		v.wantNeverDone("v3.8.0")
		v.wantInOrder(v.follow(planFor("2", "v1", running("etcd", "v3.7.4"))), "stop etcd", "start etcd v3.7.4")
		v.wantDone("2")
	})
}

func (v versioned) wantDefaults(when string, settings, reservations bool) {
	v.t.Helper()
	v.runner.mu.Lock()
	defer v.runner.mu.Unlock()
	if has := v.runner.host.Defaults; has.Settings != settings || (has.Memory != 0) != reservations {
		v.t.Errorf("%s the node has %+v", when, has)
	}
}

func TestARunningNodeTakesUpDefaultsOnlyInARollout(t *testing.T) {
	restarted := func(n *protocol.Node) { n.Restarts = map[protocol.Tier]int{protocol.TierNode: 1} }
	onVersioned(t, func(v versioned) {
		v.follow(planFor("1", "v1"))
		v.wantDefaults("when new", true, true)
		if err := v.Write(kubeconf.Host{Dir: v.Dir()}.KubeletConfig(), nil); err != nil {
			t.Fatal(err)
		}
		v.stopAgent()
		v.follow(planFor("1", "v1"))
		v.wantDefaults("after its agent's restart", true, true)
	})
	for name, drains := range map[string]*protocol.Node{
		"an upgrade": planFor("4", "v2", restarted, running("etcd", "v1")), "a reboot": planFor("4", "v1", restarted, func(n *protocol.Node) { n.Reboot = 1 }),
	} {
		onVersioned(t, func(v versioned) {
			if err := v.Write(kubeconf.Host{Dir: v.Dir()}.KubeletConfig(), nil); err != nil {
				t.Fatal(err)
			}
			v.follow(planFor("1", "v1"))
			v.stopAgent()
			v.wantInOrder(v.follow(planFor("2", "v1", withWorker, running("etcd", "v1.0.1"))), "stop etcd")
			v.wantDefaults("after changes to other tiers and hosts", false, false)
			v.follow(planFor("3", "v1", restarted))
			v.wantDefaults("after a change that drains nothing", true, false)
			v.follow(drains)
			v.wantDefaults("after "+name, true, true)
		})
	}
}
