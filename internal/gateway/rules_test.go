package gateway

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/gateway/tenant"
	"github.com/muster/muster/internal/protocol"
)

func TestWherePortsLead(t *testing.T) {
	peer := func(name, group string, number int) protocol.Peer {
		return protocol.Peer{Name: name, Group: group, Addresses: []netip.Prefix{netip.MustParsePrefix(fmt.Sprintf("10.0.0.%d/24", number))}}
	}
	const balanced, ranged = "80 [10.244.2.2:8080]", "30000 [10.0.0.3:0 10.0.0.4:0]"
	for what, c := range map[string]struct {
		change func(*Config, *tenant.State)
		want   []string
	}{
		"as usual":              {func(*Config, *tenant.State) {}, []string{balanced, ranged}},
		"a worker is not ready": {func(_ *Config, s *tenant.State) { s.Unready = []string{"w1"} }, []string{balanced, "30000 [10.0.0.4:0]"}},
		"a worker is leaving":   {func(c *Config, _ *tenant.State) { c.Peers[3].Leaving = true }, []string{balanced, "30000 [10.0.0.3:0]"}},
		"no worker is ready":    {func(_ *Config, s *tenant.State) { s.Unready = []string{"w1", "w2"} }, []string{balanced, ranged}},
		"there are no workers":  {func(c *Config, _ *tenant.State) { c.Peers = c.Peers[:2] }, []string{balanced, "30000 [10.0.0.1:0]"}},
		"the only node forwards": {
			func(c *Config, _ *tenant.State) { c.Self, c.Peers = c.Peers[0], c.Peers[:1] },
			[]string{balanced, "30080 [10.244.2.2:8080]", "30000 [10.0.0.1:0]"},
		},
		"the tenant has its own CNI": {func(c *Config, _ *tenant.State) { c.Network.OwnCNI = true }, []string{"80 [10.0.0.3:30080]", ranged}},
		"a Service's node port is as closed as it is": {
			func(_ *Config, s *tenant.State) { s.Services[0].Sources = []netip.Prefix{} }, []string{balanced, "30080 [10.0.0.3:0 10.0.0.4:0]", ranged},
		},
		"an App has taken the port": {
			func(c *Config, _ *tenant.State) {
				c.Front.Published = []protocol.PublishedPort{{Port: protocol.Port{Number: 80, Protocol: api.TCP}, Service: "app"}}
			},
			[]string{"80 []", ranged},
		},
	} {
		config := Config{
			Peers:   []protocol.Peer{peer("c1", api.ControlPlaneGroup, 1), peer("g1", api.GatewaysGroup, 2), peer("w1", "general", 3), peer("w2", "general", 4)},
			Network: protocol.Network{PodCIDRs: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")}, APIPort: 6443},
			Front:   protocol.Front{Address: netip.MustParseAddr("10.0.0.200"), Ranges: []api.PortRange{api.PortRange{From: 30000, To: 32767}.Filled()}},
		}
		config.Self = config.Peers[1]
		state := &tenant.State{Services: []tenant.Service{{Name: "web", Ports: []tenant.Port{{
			Protocol: api.TCP, Number: 80, NodePort: 30080, Granted: true, Endpoints: []tenant.Endpoint{
				{Address: netip.MustParseAddrPort("10.244.2.2:8080"), Node: "w1"}, {Address: netip.MustParseAddrPort("[fd44::2]:8080"), Node: "w1"},
			},
		}}}}}
		c.change(&config, state)
		var got []string
		for _, port := range config.rules(nil, state, nil).Doors[0].Ports[1:] {
			got = append(got, fmt.Sprint(port.From, " ", port.Backends))
		}
		if fmt.Sprint(got) != fmt.Sprint(c.want) {
			t.Errorf("%s: got %q, want %q", what, got, c.want)
		}
	}
}

func TestFileIsRefusedWithAllItsFaults(t *testing.T) {
	for content, words := range map[string][]string{
		`[`:             {"damaged", "JSON"},
		`{"format": 2}`: {"format 2", "newer Muster"},
		`{"peers": [{}], "front": {"address": "10.0.0.1"}}`:                         {"self.addresses", "peers", "same IP family", "front.key", "kubeconfig"},
		`{"self": {"addresses": ["10.0.0.1/8"]}, "front": {"address": "10.0.0.1"}}`: {"a host's own"},
	} {
		path := filepath.Join(t.TempDir(), "gateway.json")
		_ = os.WriteFile(path, []byte(content), 0o600)
		_, _, err := load(path)
		for _, word := range append(words, path) {
			if err == nil || !strings.Contains(err.Error(), word) {
				t.Errorf("%s: want %q in %v", content, word, err)
			}
		}
	}
}
