package claim

import (
	"fmt"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/fit"
	"github.com/muster/muster/internal/placement"
	"github.com/muster/muster/internal/protocol"
)

func TestAPodGetsOnlyAHostThatItWouldFit(t *testing.T) {
	read := func(text string, into any) {
		if err := yaml.UnmarshalStrict([]byte(text), into); err != nil {
			t.Fatal(err)
		}
	}
	free := &placement.Free{}
	for _, text := range []string{
		"{metadata: {name: arm, labels: {rack: r1}}, status: {facts: {architecture: arm64, cpu: 4, memory: 16Gi}}}",
		"{metadata: {name: big, labels: {rack: r2}}, status: {facts: {architecture: amd64, cpu: 64, memory: 256Gi, accelerators: [{count: 2}]}}}",
		"{metadata: {name: small, labels: {rack: r1}}, status: {facts: {architecture: amd64, cpu: 4, memory: 16Gi}}}",
	} {
		host := &api.Host{}
		read(text, host)
		free.Put(host)
	}
	selects := func(key, value string) string {
		return fmt.Sprintf("selectors: [{nodeSelectorTerms: [{matchExpressions: [{key: %s, operator: In, values: [%s]}]}]}]", key, value)
	}
	for _, c := range []struct{ group, model, demand, want string }{
		{"", "", "requests: {cpu: 3000}", "[arm big small]"},
		{"", "", "requests: {cpu: 4000}", "[big]"},
		{"", "overhead: {cpu: 1000}", "requests: {cpu: 3000}", "[big]"},
		{"kubelet: {systemReserved: {memory: 8Gi}}", "", "requests: {memory: 9000000000}", "[big]"},
		{"selector: {matchLabels: {rack: r1}}", "", "requests: {cpu: 4000}", "[]"},
		{"", "", "requests: {nvidia.com/gpu: 2, ephemeral-storage: 1000}", "[big]"},
		{"", "extended: {}", "requests: {nvidia.com/gpu: 1}", "[]"},
		{"", "", selects("kubernetes.io/arch", "arm64"), "[arm]"},
		{"", "", selects("rack", "r2"), "[big]"},
		{"", "", selects("kubernetes.io/hostname", "gone"), "[]"},
		{"", "", selects("tier", "web"), "[]"},
		{"nodeLabels: {tier: web}", "", selects("tier", "web"), "[arm big small]"},
		{"", "labels: {tier: web}", selects("tier", "web"), "[arm big small]"},
		{"taints: [{key: t, effect: NoSchedule}]", "", "", "[]"},
		{"taints: [{key: t, effect: NoSchedule}]", "", "tolerations: [{key: t, operator: Exists}]", "[arm big small]"},
	} {
		g, model, demand := &growth{group: &api.WorkerGroup{}, free: free, copied: []string{"rack"}}, protocol.NodeModel{}, &protocol.Demand{}
		read("{name: general, "+c.group+"}", g.group)
		read("{"+c.model+"}", &model)
		read("{"+c.demand+"}", demand)
		g.scaler = &scaler{load: &protocol.Load{Groups: map[string]protocol.NodeModel{"general": model}}}
		names := []string{}
		for _, host := range g.hostsFor(&pending{Demand: demand, rules: fit.NewRules(demand.Selectors, demand.Tolerations)}) {
			names = append(names, host.Name)
		}
		if fmt.Sprint(names) != c.want {
			t.Errorf("%+v: got %v", c, names)
		}
	}
}
