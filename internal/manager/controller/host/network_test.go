package host

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

type atFormat struct {
	store.View
	format int
}

func (v atFormat) Format() int { return v.format }

func TestATenantsRootCannotInventRouters(t *testing.T) {
	known, tenant := api.HostNetwork{Routers: []string{"192.0.2.1"}}, &api.LastServed{Namespace: "shop", TenantUID: "uid"}
	for name, c := range map[string]struct {
		status api.HostStatus
		want   string
	}{
		"clear":                                {api.HostStatus{Network: known}, "10.128.0.1"},
		"after administrators' use":            {api.HostStatus{Network: known, LastServed: &api.LastServed{Namespace: "ops"}}, "10.128.0.1"},
		"its first word, after a tenant's use": {api.HostStatus{LastServed: tenant}, ""},
		"claimed, whatever it claims":          {api.HostStatus{Claim: &api.HostClaim{}}, ""},
		"after a tenant's use":                 {api.HostStatus{Network: known, LastServed: tenant}, "192.0.2.1"},
	} {
		host := &api.Host{Status: c.status}
		describeNetwork(atFormat{format: 2}, host, &protocol.Report{Network: &protocol.HostNetwork{Routers: []netip.Addr{netip.MustParseAddr("10.128.0.1")}}})
		// An agent that has not looked says nothing.
		describeNetwork(atFormat{format: 2}, host, &protocol.Report{})
		if got := strings.Join(host.Status.Network.Routers, " "); got != c.want {
			t.Errorf("%s: the routers are %q, want %q", name, got, c.want)
		}
	}
}
