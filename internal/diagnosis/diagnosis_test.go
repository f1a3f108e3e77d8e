package diagnosis

import (
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/muster/muster/api"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestHosts(t *testing.T) {
	const (
		claimed = `phase: Claimed, claim: {cluster: a/b}`
		silent  = `conditions: [{type: Connected, status: "False", message: gone}]`
	)
	for status, want := range map[string]Diagnosis{
		`phase: Available`:                          {Fine, Available, "", ""},
		`phase: Pending, ` + silent:                 {Fine, Pending, "gone", ""},
		`phase: Available, power: "Off", ` + silent: {Fine, Off, "", ""},
		claimed + `, power: "Off", ` + silent:       {Blocked, Silent, "gone", "muster host power status h1"},
		claimed:                                     {Busy, Working, "waiting for its agent", ""},
		claimed + `, progress: {done: true}`:        {Fine, Active, "", ""},
		claimed + `, progress: {step: starting, problem: ends, program: etcd}`:         {Blocked, Failing, "starting: ends", "muster host logs h1 etcd"},
		claimed + `, progress: {step: starting, problem: ends, program: "etcd; echo"}`: {Blocked, Failing, "starting: ends", "muster host logs h1 'etcd; echo'"},
		`phase: Quarantined, progress: {problem: left}, ` + silent:                     {Warning, Quarantined, "left", "muster host power status h1"},
		`phase: Available, conditions: [{type: Novel, status: "False", message: odd}]`: {Warning, Degraded, "odd", "muster host check h1"},
	} {
		if got := OfHost(parse[api.Host](t, `{metadata: {name: h1}, spec: {bmc: {address: x}}, status: {`+status+`}}`)); got != want {
			t.Errorf("%s: got %+v, want %+v", status, got, want)
		}
	}
}

func TestClusters(t *testing.T) {
	const (
		ready = `{type: Ready, status: "True", reason: Ready}, `
		novel = `{type: Novel, status: "False", reason: Late, message: overdue}`
		hosts = "muster get hosts -o wide -l muster.dev/namespace=a,muster.dev/cluster=b"
	)
	for conditions, want := range map[string]Diagnosis{
		``:            unseen(),
		ready:         {Fine, "Ready", "", "muster kubeconfig b -n a"},
		ready + novel: {Warning, "Late", "overdue", hosts},
		ready + `{type: RolledOut, status: "False", reason: Progressing}`:                                         {Busy, "Progressing", "", hosts},
		novel + `, {type: Ready, status: "False", reason: Progressing}`:                                           {Warning, "Late", "overdue", hosts},
		`{type: Ready, status: "False", reason: HostSilent}, {type: Quorum, status: "False", reason: QuorumLost}`: {Blocked, "QuorumLost", "", hosts},
		novel + `, {type: Ready, status: "False", reason: Unschedulable, message: few}`:                           {Blocked, "Unschedulable", "few", ""},
	} {
		if got := OfCluster(parse[api.Cluster](t, `{metadata: {namespace: a, name: b}, status: {conditions: [`+conditions+`]}}`)); got != want {
			t.Errorf("%s: got %+v, want %+v", conditions, got, want)
		}
	}
}
