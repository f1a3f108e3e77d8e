package announcer

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/gateway/tenant"
	"github.com/muster/muster/internal/protocol"
)

var near, far = netip.MustParseAddr("10.0.1.200"), netip.MustParseAddr("192.0.2.1")

// shop has c1, w1 and w2 in one subnet and w3 in another. Its Service has both addresses, and a pod on each of w1 and w3.
func shop() (Config, *tenant.State) {
	c := Config{Announce: protocol.Announce{Addresses: []protocol.Announced{{Address: near}, {Address: far, BGP: true}}}}
	for i, name := range []string{"c1", "w1", "w2", "w3"} {
		c.Peers = append(c.Peers, protocol.Peer{Name: name, Group: "general", Addresses: []netip.Prefix{netip.MustParsePrefix(fmt.Sprintf("10.0.%d.%d/24", 1+i/3, 1+i))}})
	}
	c.Peers[0].Group = api.ControlPlaneGroup
	return c, &tenant.State{Services: []tenant.Service{{Addresses: []netip.Addr{near, far}, Ports: []tenant.Port{{Protocol: api.TCP, Number: 80, NodePort: 30080, Endpoints: []tenant.Endpoint{
		{Address: netip.MustParseAddrPort("10.244.1.2:80"), Node: "w1"}, {Address: netip.MustParseAddrPort("10.244.3.2:80"), Node: "w3"},
	}}}}}}
}

func TestWhoAnnounces(t *testing.T) {
	local := func(s *tenant.State) { s.Services[0].Local = true }
	// A node that stands in an election only until another can take over is in brackets.
	for what, c := range map[string]struct {
		change   func(*Config, *tenant.State)
		arp, bgp string
	}{
		"as usual":                       {func(*Config, *tenant.State) {}, "c1 w1 w2", "c1 w1 w2 w3"},
		"with Local":                     {func(_ *Config, s *tenant.State) { local(s) }, "w1", "w1 w3"},
		"a node is cordoned":             {func(_ *Config, s *tenant.State) { s.Cordoned = []string{"w1"} }, "c1 (w1) w2", "c1 w2 w3"},
		"a node is excluded":             {func(_ *Config, s *tenant.State) { s.Excluded = []string{"c1"} }, "w1 w2", "w1 w2 w3"},
		"every pod's node is cordoned":   {func(_ *Config, s *tenant.State) { local(s); s.Cordoned = []string{"w1", "w3"} }, "w1", "w1 w3"},
		"the plan lacks the addresses":   {func(c *Config, _ *tenant.State) { c.Announce.Addresses = nil }, "", ""},
		"no Service has the addresses":   {func(_ *Config, s *tenant.State) { s.Services = nil }, "", ""},
		"with Local and without any pod": {func(_ *Config, s *tenant.State) { local(s); s.Services[0].Ports[0].Endpoints = nil }, "", ""},
		"a pod is ending": {func(_ *Config, s *tenant.State) {
			local(s)
			port := &s.Services[0].Ports[0]
			port.Ending, port.Endpoints = port.Endpoints[:1], append(port.Endpoints[1:], tenant.Endpoint{Address: netip.MustParseAddrPort("10.244.2.2:80"), Node: "w2"})
		}, "(w1) w2", "w2 w3"},
	} {
		config, state := shop()
		c.change(&config, state)
		var arp, bgp []string
		for _, config.Self = range config.Peers {
			d := config.duty(state, true, nil)
			if part, stands := d.contests[near]; stands && part.yielding {
				arp = append(arp, "("+config.Self.Name+")")
			} else if stands {
				arp = append(arp, config.Self.Name)
			}
			if slices.Contains(d.routes, far) {
				bgp = append(bgp, config.Self.Name)
			}
		}
		if strings.Join(arp, " ") != c.arp || strings.Join(bgp, " ") != c.bgp {
			t.Errorf("%s: %v stand and %v have routes; want %s and %s", what, arp, bgp, c.arp, c.bgp)
		}
	}
}

func TestTheFloatingAddressFollowsTheGateway(t *testing.T) {
	config, state := shop()
	config.Self, config.Routed, config.Floating, config.Candidates, state.Services = config.Peers[0], true, far, []string{"c1"}, nil
	if with, without := config.duty(state, true, nil).routes, config.duty(state, false, nil).routes; len(with) != 1 || len(without) != 0 {
		t.Errorf("it announces %v while its gateway forwards, and %v otherwise", with, without)
	}
}

func TestWhereAnAddressLeads(t *testing.T) {
	for what, c := range map[string]struct {
		change func(*tenant.Service)
		silent []string
		want   string
	}{
		"as usual":             {func(*tenant.Service) {}, nil, "[10.244.1.2:80 10.244.3.2:80]"},
		"a node is silent":     {func(*tenant.Service) {}, []string{"w3"}, "[10.244.1.2:80]"},
		"with Local":           {func(s *tenant.Service) { s.Local = true }, nil, "[10.244.1.2:80]"},
		"its own is preferred": {func(s *tenant.Service) { s.Prefers = "PreferSameNode" }, nil, "[10.244.1.2:80]"},
		"every node is silent": {func(s *tenant.Service) { s.Ports[0].Endpoints = s.Ports[0].Endpoints[1:] }, []string{"w3"}, "[10.244.3.2:80]"},
	} {
		config, state := shop()
		config.Self = config.Peers[1]
		c.change(&state.Services[0])
		silent := map[string]bool{}
		for _, name := range c.silent {
			silent[name] = true
		}
		if door := config.rules(state, silent).Doors[0]; fmt.Sprint(door.Ports[0].Backends) != c.want || door.Direct != state.Services[0].Local {
			t.Errorf("%s: got %+v, want %s", what, door, c.want)
		}
	}
	config, state := shop()
	config.Self = config.Peers[1]
	if watched := slices.Collect(maps.Keys(config.duty(state, false, nil).watched)); !slices.Equal(watched, []string{"w3"}) {
		t.Errorf("it watches %v", watched)
	}
}

func TestAnAppsNodePortsAdmitNobodyFromOutside(t *testing.T) {
	config, state := shop()
	if table := config.guards(state); len(table.Chains) > 0 {
		t.Errorf("an open Service has %v", table)
	}
	state.Services[0].OfApp = true
	if rules := config.guards(state).Chains[0].Rules; !slices.Equal(rules, []string{"tcp dport 30080 meta nfproto ipv4 drop", "tcp dport 30080 meta nfproto ipv6 drop"}) {
		t.Errorf("an App has %q", rules)
	}
}

func TestANodeThatHasLostTheAPIGivesWayToAnyOther(t *testing.T) {
	config, state := shop()
	config.Self, state.Services[0].Local, state.Stale = config.Peers[1], true, true
	if part := config.duty(state, false, nil).contests[near]; !part.yielding || len(part.others) != 2 {
		t.Errorf("it stands as %+v", part)
	}
}

func TestANodeThatDrainsLeavesNothingToTheDead(t *testing.T) {
	config, state := shop()
	config.Self, state.Services[0].Local, state.Cordoned = config.Peers[1], true, []string{"w1"}
	if d := config.duty(state, false, nil); len(d.routes) > 0 || !d.watched["w3"].IsValid() {
		t.Errorf("while w3 lives it has %+v", d)
	}
	if d := config.duty(state, false, map[string]bool{"w3": true}); len(d.routes) == 0 {
		t.Error("nobody announces")
	}
}
