package placement

import (
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

func TestAHostWithoutARuntimeNeedsAReleaseThatHasOne(t *testing.T) {
	whole := api.RuntimePrograms(false)
	for _, c := range []struct {
		name, group   string
		lacks, brings []string
		ownCNI        bool
		refusal       string
	}{
		{name: "the Release has it", group: "a", lacks: whole, brings: whole},
		{name: "the host has it", group: "a"},
		{name: "each has a part", group: "a", lacks: whole[:3], brings: whole[:3]},
		{name: "a gateway needs none", group: api.GatewaysGroup, lacks: whole},
		{name: "another CNI needs no bridge", group: "a", lacks: []string{"cni/bridge"}, ownCNI: true},
		{name: "neither has runc", group: "a", lacks: whole, brings: append(whole[:3:3], whole[4:]...), refusal: "that the release lacks too: runc"},
	} {
		t.Run(c.name, func(t *testing.T) {
			release := api.Release{Spec: api.ReleaseSpec{Files: []api.ReleaseFile{{Name: "kubelet", Architecture: "amd64"}, {Name: "runc", Architecture: "arm64"}}}}
			for _, name := range c.brings {
				release.Spec.Files = append(release.Spec.Files, api.ReleaseFile{Name: name, Architecture: "amd64"})
			}
			site := hosts("h1")
			site[0].Status.Facts.Lacks = c.lacks
			result := Place(Request{Groups: groups{newSpec(c.group, 1, 0)}, Hosts: site, HostPrograms: release.LeavesToHosts(c.ownCNI), Explain: true})
			if result.Feasible != (c.refusal == "") {
				t.Fatalf("feasible: %v. %s", result.Feasible, result.Message)
			}
			if c.refusal != "" && (!strings.HasSuffix(result.Rejected[0].Reason, c.refusal) || !strings.Contains(result.Message, "containerd, runc and the CNI plugins on h1")) {
				t.Errorf("%s\n%v", result.Message, result.Rejected)
			}
		})
	}
}
