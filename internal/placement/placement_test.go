package placement

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

type groups = []api.WorkerGroup

func TestPlace(t *testing.T) {
	for _, c := range []struct {
		name       string
		groups     groups
		hosts      []*api.Host
		held, want string
	}{
		{
			name:   "groups that compete get a placement that greedy picking misses",
			groups: groups{newSpec("a", 1, 0, selecting("x")), newSpec("b", 1, 0, selecting("y")), newSpec("c", 1, 0, selecting("z"))},
			hosts:  hosts("h1 x=1 z=1", "h2 x=1 y=1", "h3 y=1 gpu=1 fpga=1"),
			want:   "a:h2 b:h3 c:h1",
		},
		{
			name:   "a bad host is replaced by a good one from its own rack",
			groups: groups{newSpec("a", 2, 0, spread("rack", 1))},
			hosts:  hosts("h1 rack=1 addressless", "h2 rack=1 lockedOut", "h3 rack=1 failing", "h4 rack=1 deadBMC", "h5 rack=2"),
			want:   "a:h4 a:h5",
		},
		{
			name:   "growth remembers the racks in use",
			groups: groups{newSpec("a", 3, 0, spread("rack", 0))},
			hosts:  hosts("h1 rack=1", "h2 rack=1", "h3 rack=2", "h4 rack=2", "h5 rack=3"),
			held:   "a:h1 a:h3", want: "a:h1 a:h3 a:h5",
		},
		{
			name:   "a lower count claims nothing and keeps the spread",
			groups: groups{newSpec("a", 2, 0, spread("rack", 0))},
			hosts:  hosts("h1 rack=1", "h2 rack=1", "h3 rack=2", "h4 rack=3"),
			held:   "a:h1 a:h2 a:h3", want: "a:h1 a:h3",
		},
		{
			name:   "a lower count releases a node and keeps the standby",
			groups: groups{newSpec("a", 1, 1)},
			hosts:  hosts("h1", "h2", "h3"),
			held:   "a:h1 a:h2 a:h3?", want: "a:h1 a:h3?",
		},
		{
			name:   "silent and missing hosts are released first",
			groups: groups{newSpec("a", 1, 0)},
			hosts:  hosts("h1 silent", "h2"),
			held:   "a:h0 a:h1 a:h2", want: "a:h2",
		},
		{
			name:   "growth promotes the standby and refills it",
			groups: groups{newSpec("a", 2, 1)},
			hosts:  hosts("h1", "h2", "h3"),
			held:   "a:h2 a:h3?", want: "a:h2 a:h3 a:h1?",
		},
		{
			name:   "a silent standby is not promoted while there is another host",
			groups: groups{newSpec("a", 2, 1)},
			hosts:  hosts("h1", "h2 silent", "h3"),
			held:   "a:h1 a:h2?", want: "a:h1 a:h3 a:h2?",
		},
		{
			name:   "a count moved to standby keeps its host",
			groups: groups{newSpec("a", 1, 1)},
			hosts:  hosts("h1", "h2", "h3"),
			held:   "a:h1 a:h2", want: "a:h1 a:h2?",
		},
		{
			name:   "held hosts stay though they no longer match",
			groups: groups{newSpec("a", 2, 0, selecting("x"), spread("rack", 1))},
			hosts:  hosts("h1 cordoned failing", "h3 x=1 rack=1"),
			held:   "a:h1 a:h2", want: "a:h1 a:h2",
		},
		{
			name:   "a removed group's hosts are released and not reused before their wipe",
			groups: groups{newSpec("b", 1, 0)},
			hosts:  hosts("h1", "h2"),
			held:   "a:h1", want: "b:h2",
		},
		{
			name:   "active hosts are spread too",
			groups: groups{newSpec("a", 2, 2, spread("rack", 0))},
			hosts:  hosts("h1 rack=1", "h2 rack=1", "h3 rack=2", "h4 rack=2"),
			want:   "a:h1 a:h3 a:h2? a:h4?",
		},
		{
			name:   "the control plane's spread comes before the workers'",
			groups: groups{newSpec(api.ControlPlaneGroup, 2, 0, spread("rack", 0)), newSpec("w", 3, 0, spread("rack", 0))},
			hosts:  hosts("h1 rack=1", "h2 rack=1", "h3 rack=1", "h4 rack=1", "h5 rack=2"),
			want:   "control-plane:h1 control-plane:h5 w:h2 w:h3 w:h4",
		},
		{
			name:   "scarce hosts stay free",
			groups: groups{newSpec("a", 2, 0)},
			hosts:  hosts("h1 sn=1 gpu=1", "h2 sn=2 512Gi", "h3 sn=3 64cpu", "h4 sn=4 arm64", "h5 sn=5", "h6 sn=6", "h7 sn=7"),
			want:   "a:h5 a:h6",
		},
		{
			name:   "hosts that are on come first",
			groups: groups{newSpec("a", 2, 0)},
			hosts:  hosts("h1 off deadBMC", "h2 off", "h3 off", "h4"),
			want:   "a:h2 a:h4",
		},
		{
			name:   "selector expressions and minimums",
			groups: groups{newSpec("a", 1, 0, selecting("tier in (x,y),!old"), atLeast("8", "32Gi"))},
			hosts:  hosts("h1 tier=z", "h2 tier=x old=1", "h3 tier=x 4cpu", "h4 tier=x 31Gi", "h5 tier=y"),
			want:   "a:h5",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			expect(t, Place(Request{Groups: c.groups, Hosts: c.hosts, Held: assignments(c.held)}), true, c.want)
		})
	}
}

func TestRefusedRequestClaimsNothing(t *testing.T) {
	request := Request{Groups: groups{newSpec("a", 2, 1), newSpec("b", 2, 0)}, Hosts: hosts("h1", "h2", "h3", "h4")}
	expect(t, Place(request), false, "")
	request.Held = assignments("a:h1 a:h2?")
	expect(t, Place(request), false, "a:h1 a:h2")
}

func TestTakenOutranksStatus(t *testing.T) {
	expect(t, Place(Request{
		Groups: groups{newSpec("a", 1, 0)},
		Hosts:  hosts("h1", "h2 Pending", "h3 Wiping"),
		Taken:  func(name string) (api.HostPhase, bool) { return api.HostClaimed, name == "h1" },
	}), true, "a:h3")
}

func TestAfterWipes(t *testing.T) {
	for line, want := range map[string]bool{"h2 Wiping": true, "h2 Wiping cordoned": false, "h2 Wiping 1Gi": false, "h2 Quarantined": false} {
		result := Place(Request{Groups: groups{newSpec("a", 2, 0, atLeast("1", "2Gi"))}, Hosts: hosts("h1", line)})
		if result.Feasible || result.AfterWipes != want {
			t.Errorf("%s: %+v", line, result)
		}
	}
}

func TestAHostThatIsBeingErasedIsWaitedFor(t *testing.T) {
	for reason, want := range map[string]bool{api.ReasonProgressing: true, api.ReasonInstallFailed: false} {
		site := hosts("h1", "h2")
		site[1].Status.Phase, site[1].Status.LastServed = api.HostErasing, &api.LastServed{Namespace: "another"}
		site[1].Status.Conditions = []metav1.Condition{{Type: api.HostInstalled, Status: metav1.ConditionFalse, Reason: reason}}
		if result := Place(Request{Groups: groups{newSpec("a", 2, 0)}, Hosts: site}); result.Feasible || result.AfterWipes != want {
			t.Errorf("%s: %+v", reason, result)
		}
	}
}

func BenchmarkPlace(b *testing.B) {
	site := fleet(10_000)
	free := &Free{}
	for _, host := range site {
		free.Put(host)
	}
	controlPlane := newSpec(api.ControlPlaneGroup, 3, 0, spread("rack", 1))
	for _, c := range []struct {
		name     string
		groups   groups
		feasible bool
	}{
		{"10 of 10000", groups{controlPlane, newSpec("w", 7, 0)}, true},
		{"100 of 10000", groups{controlPlane, newSpec("w", 75, 2, spread("rack", 0)), newSpec("big", 20, 0, selecting("flavor=large"), atLeast("4", "64Gi"), spread("zone", 0))}, true},
		{"1000 of 10000", groups{controlPlane, newSpec("w", 997, 0, spread("rack", 0))}, true},
		{"refusal", groups{controlPlane, newSpec("w", 101, 0, selecting("gpu"))}, false},
	} {
		for _, known := range []*Free{nil, free} {
			b.Run(fmt.Sprintf("%s/indexed=%t", c.name, known != nil), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if result := Place(Request{Groups: c.groups, Hosts: site, Free: known}); result.Feasible != c.feasible {
						b.Fatal(result.Message)
					}
				}
			})
		}
	}
}
