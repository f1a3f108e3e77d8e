package addressing

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/check"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func (s *site) tenant(pools ...string) {
	s.write(func(tx *store.Tx) error {
		return record.Tenants.Put(tx, &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "default"}, Spec: api.TenantSpec{Pools: pools}})
	})
}

func (s *site) hostWith(name string, network api.HostNetwork, bmc string) {
	host := &api.Host{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: api.HostStatus{Network: network}}
	if bmc != "" {
		host.Spec.BMC = &api.BMC{Address: bmc}
	}
	s.write(func(tx *store.Tx) error { return record.Hosts.Put(tx, host) })
}

func (s *site) manager(address string) {
	s.write(func(tx *store.Tx) error {
		return record.Members.Put(tx, &api.Member{ObjectMeta: metav1.ObjectMeta{Name: "m1"}, Status: api.MemberStatus{Address: address}})
	})
}

func at(address string) api.Network { return api.Network{Endpoint: api.Endpoint{Address: address}} }

func front(host string) record.Claim {
	claim := node(host)
	claim.Group = api.ControlPlaneGroup
	return claim
}

func TestATenantPinsNoMoreThanItWouldBeGiven(t *testing.T) {
	services := func(ranges ...string) api.Network { return api.Network{ServiceCIDRs: ranges} }
	for name, c := range map[string]struct {
		named   []string
		network api.Network
		refusal string
	}{
		"a cut":                        {nil, pinned("10.130.0.0/16"), ""},
		"less than a cut":              {nil, pinned("10.130.4.0/22"), ""},
		"a Service cut":                {nil, services("172.16.16.0/20"), ""},
		"Services in its own pods":     {nil, api.Network{PodCIDRs: []string{"10.130.0.0/16"}, ServiceCIDRs: []string{"10.130.0.0/18"}}, ""},
		"an address of the Pool":       {nil, at("192.0.2.201"), ""},
		"its own balancer":             {nil, api.Network{Endpoint: api.Endpoint{Mode: api.EndpointExternal, Address: "198.51.100.1"}}, ""},
		"a cut of the Pool it names":   {[]string{"big"}, pinned("100.64.0.0/12"), ""},
		"the whole Pool":               {nil, pinned("10.128.0.0/10"), `larger than the /16 that Pool "pods" gives`},
		"two cuts":                     {nil, pinned("10.130.0.0/15"), "larger than the /16"},
		"the whole Pool in IPv6":       {nil, pinned("10.130.0.0/16", "fd00:1::/40"), "larger than the /56"},
		"the whole Service Pool":       {nil, services("172.16.0.0/12"), "larger than the /20"},
		"more than the Pool":           {nil, pinned("10.0.0.0/8"), `none of the Pools that Tenant "default" may use (100.64.0.0/10 in "big", 10.128.0.0/10 in "pods")`},
		"outside all Pools":            {nil, pinned("10.1.0.0/16"), "none of the Pools"},
		"Services in the pods' Pool":   {nil, services("10.131.0.0/20"), "none of the Pools"},
		"Services beside its own pods": {nil, api.Network{PodCIDRs: []string{"10.130.0.0/16"}, ServiceCIDRs: []string{"10.131.0.0/20"}}, "none of the Pools"},
		"Services in private pods":     {[]string{"front"}, services("10.244.0.0/20"), "no IPv4 Pool with use: services"},
		"a Pool that it does not name": {[]string{"big"}, pinned("10.130.0.0/16"), "none of the Pools"},
		"an address outside the Pool":  {nil, at("192.0.2.254"), `192.0.2.200-192.0.2.209 in "front"`},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.pool("pods", podPool("10.128.0.0/10", "fd00:1::/40"))
			s.pool("big", api.PoolSpec{Use: api.UsePods, Ranges: []string{"100.64.0.0/10"}, MaskSize: api.MaskSize{IPv4: 12}})
			s.pool("services", api.PoolSpec{Use: api.UseServices, Ranges: []string{"172.16.0.0/12"}})
			s.pool("front", api.PoolSpec{Use: api.UseEndpoints, Ranges: []string{"192.0.2.200-192.0.2.209"}})
			s.host("private", "10.1.0.5/24")
			s.tenant(c.named...)
			err := s.join("shop", c.network, front("h1"))
			if c.refusal != "" {
				s.refused(err, c.refusal)
			} else if err != nil {
				t.Error(err)
			}
			if strings.Contains(fmt.Sprint(err), "10.1.0.5") {
				t.Errorf("the tenant learns what is outside its Pools: %v", err)
			}
		})
	}
}

func TestNobodyPinsOrIsGivenTheSitesOwnAddresses(t *testing.T) {
	for _, tenant := range []bool{false, true} {
		s := newSite(t)
		s.pool("front", api.PoolSpec{Use: api.UseEndpoints, Ranges: []string{"192.0.2.200-192.0.2.206"}})
		s.pool("pods", podPool("10.0.0.0/13"))
		s.host("idle", "192.0.2.200/24")
		for _, name := range []string{"idle1", "idle2"} {
			s.hostWith(name, api.HostNetwork{
				Routers: []string{"192.0.2.201", "10.0.0.1"}, Managers: []string{"192.0.2.202", "10.1.255.255"}, OtherAddresses: []string{"192.0.2.203", "10.2.0.0"},
			}, "redfish://10.3.0.7/redfish/v1/Systems/"+name)
		}
		s.hostWith("idle3", api.HostNetwork{}, "ipmi://192.0.2.204:623")
		s.manager("192.0.2.205:7443")
		if tenant {
			s.tenant()
		}
		for pin, what := range map[string]string{
			"192.0.2.200": "host", "192.0.2.201": "a router", "192.0.2.202": "a manager", "192.0.2.203": "host", "192.0.2.204": "a BMC", "192.0.2.205": "a manager",
			"10.0.0.0/16": "a router", "10.1.0.0/16": "a manager", "10.2.0.0/16": "host", "10.3.0.0/16": "a BMC",
		} {
			network := at(pin)
			if strings.Contains(pin, "/") {
				network = pinned(pin)
			}
			err := s.join("shop", network, front("h1"))
			s.refused(err, pin, "the address of", what)
			if tenant && strings.Contains(err.Error(), "idle") {
				t.Errorf("the tenant learns the names of hosts: %v", err)
			}
		}
		if got := fmt.Sprint(Usage(s.Snapshot(), Pools(s.Snapshot())[0]), Usage(s.Snapshot(), Pools(s.Snapshot())[1])); got != "[{IPv4 0 1}] [{IPv4 0 4}]" {
			t.Errorf("the usage is %s", got)
		}
		if err := s.join("shop", unpinned, front("h1")); err != nil {
			t.Fatal(err)
		}
		if a := s.allocation("shop"); a.Floating != netip.MustParseAddr("192.0.2.206") || a.Pods[0].Prefix.String() != "10.4.0.0/16" {
			t.Errorf("the cluster was given %s and %s", a.Floating, a.Pods[0].Prefix)
		}
	}
}

func TestAClusterKeepsAndGrowsInWhatItCouldNoLongerPin(t *testing.T) {
	s := newSite(t)
	s.pool("pods", podPool("10.128.0.0/10"))
	greedy := api.Network{PodCIDRs: []string{"10.128.0.0/10"}, Endpoint: api.Endpoint{Address: "192.0.2.254"}}
	if err := s.join("old", greedy, front("h1")); err != nil {
		t.Fatal(err)
	}
	s.tenant()
	s.hostWith("idle", api.HostNetwork{Routers: []string{"192.0.2.254"}}, "")
	if err := s.join("old", greedy, front("h2"), node("h3")); err != nil {
		t.Errorf("the cluster cannot grow: %v", err)
	}
	if got := fmt.Sprint(check.Store(s.Snapshot()).Conflicts); !strings.Contains(got, "192.0.2.254/32 of a router (known from host idle)") {
		t.Errorf("the check says %s", got)
	}
}
