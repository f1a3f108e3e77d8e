package node

import (
	"encoding/json"
	"os"
	"reflect"
	"testing"

	"github.com/muster/muster/internal/agent/hostos/simulated"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// A program whose Version changes is restarted on every host as its agent is upgraded, and again if that is rolled back.
func TestTheLastReleasesProgramsAreAdopted(t *testing.T) {
	// These are what the agent of the last release makes of the plan.
	released := map[string]string{
		"etcd":                    "3694835988457bd6",
		"kube-apiserver":          "28c436c5a45a50ad",
		"containerd":              "6b28709a6cf13aec",
		"balancer":                "ee611d97ae1cefa0",
		"kube-controller-manager": "8bbe3455053c6af0",
		"kube-scheduler":          "b604856c99bbe25f",
		"kubelet":                 "b5cdab442e76aaa4",
		"kube-proxy":              "0551f44161b3359e",
		"dns":                     "435d54d5c53e4c32",
		"gateway":                 "26cae4b50a664fc8",
		"jump":                    "715e198553048fd6",
	}
	var plan protocol.Node
	content, err := os.ReadFile("testdata/released-plan.json")
	if err == nil {
		err = json.Unmarshal(content, &plan)
	}
	host := simulated.NewWorld().Host("a", nil)
	if err != nil || host.Install(&plan, nil) != nil {
		t.Fatal("the plan cannot be used: ", err)
	}
	for _, d := range allDuties {
		if was, existed := released[d.name]; existed {
			now := d.program.processFor(host, kubeconf.Config{Host: kubeconf.Host{Dir: host.Dir()}, Node: d.reads.of(&plan)}).Render()
			if now.Version != was && now.SameAs != was {
				t.Errorf("%s would be restarted: it ran as %s, and is now %+v", d.name, was, now)
			}
			delete(released, d.name)
		}
	}
	if len(released) > 0 {
		t.Errorf("nothing would stop %v", released)
	}
}

func TestEachProgramReadsAllThatItsCommandDependsOn(t *testing.T) {
	whole := kubeconf.Config{Node: planFor("1", "v1", withWorker, withNewFlag, func(n *protocol.Node) {
		n.Authority, n.ControlPlane.EncryptionKey, n.ControlPlane.Etcd.Data = "ca", []byte("key"), 3
	})}
	for _, d := range allDuties {
		if p, part := d.program, (kubeconf.Config{Node: d.reads.of(whole.Node)}); p != nil {
			if got, want := part.WithOptions(p.command(part)), whole.WithOptions(p.command(whole)); !reflect.DeepEqual(got, want) {
				t.Errorf("from its parts %s is %+v, and from the whole plan %+v", p.name, got, want)
			}
		}
	}
}
