package placement

import (
	"strings"
	"testing"

	"github.com/muster/muster/api"
)

func TestAGroupWithAnImageTakesOnlyHostsThatCanBeReinstalled(t *testing.T) {
	request := Request{
		Cluster: "shop/web", Groups: []api.WorkerGroup{newSpec("a", 1, 0, running("new"))}, ImageArchitectures: map[string]string{"new": "amd64"},
		Hosts: hosts("h1", "h2 os:new noBMC", "h3 os:old arm64", "h4 os:old", "h5 os:new"),
	}
	expect(t, Place(request), true, "a:h5")
	request.Groups[0].Count = 2
	expect(t, Place(request), true, "a:h4 a:h5")

	request.Groups[0].Count = 3
	refusal := Place(request).Message
	for _, want := range []string{
		"1 not installed by Muster, as the group's image needs: h1", "1 without the BMC that the group's image needs: h2",
		"1 of another architecture than the group's image", "`muster host install h1`", "set spec.bmc on h2",
	} {
		if !strings.Contains(refusal, want) {
			t.Errorf("the refusal lacks %q: %s", want, refusal)
		}
	}
}
