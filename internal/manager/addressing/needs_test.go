package addressing

import (
	"strings"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
)

func TestADefaultRangeMovesAsideForWhatItsHostsNeed(t *testing.T) {
	for name, c := range map[string]struct {
		needs   api.HostNetwork
		network api.Network
		want    string
	}{
		"nothing":                   {want: "[10.244.0.0/16] [10.96.0.0/16]"},
		"what a cluster has left":   {needs: api.HostNetwork{OtherAddresses: []string{"10.244.0.1"}}, want: "[10.244.0.0/16] [10.96.0.0/16]"},
		"a router":                  {needs: api.HostNetwork{Routers: []string{"10.244.0.1"}}, want: "[10.248.0.0/16] [10.96.0.0/16]"},
		"one of two front doors":    {needs: api.HostNetwork{Managers: []string{"192.0.2.9", "10.96.3.3"}}, want: "[10.244.0.0/16] [10.97.0.0/16]"},
		"resolvers in both":         {needs: api.HostNetwork{Resolvers: []string{"10.244.0.53", "10.248.0.53", "10.96.0.53"}}, want: "[10.249.0.0/16] [10.97.0.0/16]"},
		"an external endpoint":      {network: api.Network{Endpoint: api.Endpoint{Mode: api.EndpointExternal, Address: "10.96.0.80"}}, want: "[10.244.0.0/16] [10.97.0.0/16]"},
		"a router, and a pin there": {needs: api.HostNetwork{Routers: []string{"10.244.0.1"}}, network: api.Network{ServiceCIDRs: []string{"10.248.0.0/20"}}, want: "[10.249.0.0/16] [10.248.0.0/20]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.hostWith("h1", c.needs, "")
			s.expect("a", c.network, "h1", c.want)
		})
	}
}

func TestOnlyAClusterThatMustMoveDoesAndThenClearOfTheSite(t *testing.T) {
	s := newSite(t)
	s.hostWith("h1", api.HostNetwork{Routers: []string{"10.244.0.1"}}, "")
	s.host("idle", "10.248.0.7/24")
	s.expect("a", unpinned, "h1", "[10.249.0.0/16]")
	s.expect("b", unpinned, "h2", "[10.244.0.0/16]")
	s.manager("10.96.0.9:7443")
	s.tenant()
	s.expect("c", unpinned, "h3", "[10.244.0.0/16] [10.97.0.0/16]")
}

func TestNoPinOrCutCoversAResolver(t *testing.T) {
	s := newSite(t)
	s.hostWith("idle", api.HostNetwork{Resolvers: []string{"10.128.0.53"}}, "")
	s.refused(s.join("a", api.Network{PodCIDRs: []string{"10.128.0.0/16"}}, node("h1")), "a resolver (10.128.0.53, known from host idle)", "Pin another")
	s.pool("pods", podPool("10.128.0.0/10"))
	s.expect("a", unpinned, "h1", "[10.129.0.0/16]")
}

func TestWhatComesLaterUnderARangeIsRefusedOrNamed(t *testing.T) {
	s := newSite(t)
	s.expect("a", unpinned, "h1", "[10.244.0.0/16]")
	s.hostWith("h2", api.HostNetwork{Resolvers: []string{"10.96.0.53"}}, "")
	s.refused(s.join("a", unpinned, node("h2")), "10.96.0.0/16 would cut host h2 off from its resolver (10.96.0.53)")
	covered := func() string {
		return Covered(s.Snapshot(), s.allocation("a"), record.Clusters.Get(s.Snapshot(), "default/a"))
	}
	if said := covered(); said != "" {
		t.Error(said)
	}
	if s.manager("10.244.9.3:7443"); !strings.Contains(covered(), "10.244.0.0/16 covers the address of a manager (10.244.9.3)") {
		t.Errorf("it says %q", covered())
	}
	s.hostWith("h3", api.HostNetwork{Managers: []string{"10.244.9.3", "192.0.2.9"}}, "")
	s.expect("a", unpinned, "h3", "[10.244.0.0/16]")
}
