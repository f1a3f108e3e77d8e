package addressing

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

func TestWhereRangesComeFrom(t *testing.T) {
	services := func(ranges ...string) api.PoolSpec { return api.PoolSpec{Use: api.UseServices, Ranges: ranges} }
	dual := podPool("10.128.0.0/10", "fd00:1::/40")
	for name, c := range map[string]struct {
		pools   []api.PoolSpec
		network api.Network
		want    string
	}{
		"the defaults":      {nil, unpinned, "[10.244.0.0/16] [10.96.0.0/16] [10.244.0.0/24]"},
		"an endpoints Pool": {[]api.PoolSpec{{Use: api.UseEndpoints, Ranges: []string{"fd00::1"}}}, unpinned, "[10.244.0.0/16] [10.96.0.0/16] "},
		"a cut for each family": {
			[]api.PoolSpec{dual}, unpinned,
			"[10.128.0.0/16 fd00:1::/56] [10.96.0.0/16 fd6d:7573:7466::/112] [10.128.0.0/24 fd00:1::/64]",
		},
		"an IPv6 Pool":     {[]api.PoolSpec{podPool("fd00:1::/40")}, unpinned, "[fd00:1::/56] [fd6d:7573:7466::/112] "},
		"a Service Pool":   {[]api.PoolSpec{services("172.16.0.0/12", "fd00:2::/64")}, unpinned, "[10.244.0.0/16 fd6d:7573:7467::/48] [172.16.0.0/20 fd00:2::/112]"},
		"a pin's families": {[]api.PoolSpec{dual, services("172.16.0.0/12", "fd00:2::/64")}, pinned("10.130.0.9/16"), "[10.130.0.0/16] [172.16.0.0/20] "},
		"a pin's order":    {[]api.PoolSpec{dual}, api.Network{ServiceCIDRs: []string{"fd00:9::/112", "10.9.0.0/24"}}, "[fd00:1::/56 10.128.0.0/16] [fd00:9::/112 10.9.0.0/24]"},
		"past exclusions": {
			[]api.PoolSpec{{Use: api.UsePods, Ranges: []string{"10.128.0.0/10"}, Exclude: []string{"10.128.0.0/16", "10.129.7.1-10.129.7.9"}}}, unpinned, "[10.130.0.0/16]",
		},
		"a cut past its own default":  {[]api.PoolSpec{podPool("10.96.0.0/12")}, unpinned, "[10.97.0.0/16] [10.96.0.0/16]"},
		"a cut past its own pin":      {[]api.PoolSpec{services("172.16.0.0/12")}, pinned("172.16.0.0/16"), "[172.17.0.0/20]"},
		"past a Pool of smaller cuts": {[]api.PoolSpec{{Use: api.UsePods, Ranges: []string{"10.1.0.0/16"}, MaskSize: api.MaskSize{IPv4: 25}}, dual}, unpinned, "[10.128.0.0/16 "},
		"Services inside the pod range": {
			nil, api.Network{PodCIDRs: []string{"10.1.0.0/24"}, ServiceCIDRs: []string{"10.1.0.0/26"}, NodeMaskSize: api.MaskSize{IPv4: 30}}, "[10.1.0.64/30]",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			for i, spec := range c.pools {
				s.pool(fmt.Sprint("pool", i), spec)
			}
			s.expect("shop", c.network, "h1", c.want)
		})
	}
}

func TestDefaultsAreSharedAndPinsAreNot(t *testing.T) {
	s := newSite(t)
	s.expect("a", unpinned, "h1", "[10.244.0.0/16]")
	s.expect("b", unpinned, "h2", "[10.244.0.0/16]")
	s.expect("c", pinned("10.244.0.0/16"), "h3", "[10.244.0.0/16]")
	s.refused(s.join("d", pinned("10.244.128.0/17"), node("h4")), `cluster "d"`, "10.244.0.0/16 of cluster default/c", "spec.network.podCIDRs")
	s.refused(s.join("d", api.Network{ServiceCIDRs: []string{"10.244.0.0/24"}}, node("h4")), "default/c")
}

func TestBadPinsAreRefusedWithEveryFault(t *testing.T) {
	s := newSite(t)
	s.pool("pods", api.PoolSpec{Use: api.UsePods, Ranges: []string{"10.0.0.0/8"}, Exclude: []string{"10.1.0.0/24", "10.96.0.0/12"}})
	s.pool("services", api.PoolSpec{Use: api.UseServices, Ranges: []string{"10.96.0.0/12"}})
	s.pool("front", api.PoolSpec{Use: api.UseEndpoints, Ranges: []string{"10.1.0.7"}})
	s.host("idle", "10.1.255.255/8")
	s.refused(s.join("a", pinned("10.1.0.0/16"), node("h1")), `Pool "pods" excludes`, `endpoints Pool "front"`, "host idle (10.1.255.255)")
	s.refused(s.join("a", pinned("nonsense", "10.2.0.0/16", "10.3.0.0/16"), node("h1")), "not a CIDR", "two IPv4 ranges")
	s.refused(s.join("a", api.Network{PodCIDRs: []string{"10.2.0.0/16"}, ServiceCIDRs: []string{"10.2.0.0/16"}}, node("h1")), "covers the whole pod range")
	// What one Pool excludes to make room for another is not reserved.
	s.expect("a", api.Network{ServiceCIDRs: []string{"10.97.0.0/20"}}, "h1", "[10.97.0.0/20]")
}

func TestCutsAvoidHostsAndPins(t *testing.T) {
	s := newSite(t)
	s.pool("pods", podPool("10.0.0.0/13"))
	s.host("first", "10.0.0.0/8")
	s.host("twin", "10.0.0.0/8")
	s.host("last", "10.2.255.255/8")
	s.expect("pinned", pinned("10.1.4.0/22"), "h1", "[10.1.4.0/22]")
	s.expect("a", unpinned, "h2", "[10.3.0.0/16]")
	if got := fmt.Sprint(Usage(s.Snapshot(), Pools(s.Snapshot())[0])); got != "[{IPv4 2 4}]" {
		t.Errorf("the usage is %s", got)
	}
}

func TestHostsMustSuitTheRanges(t *testing.T) {
	s := newSite(t)
	if err := s.join("inside", unpinned, node("h0", "10.96.3.4/15")); err != nil || s.allocation("inside").Services[0].Prefix.String() != "10.98.0.0/16" {
		t.Errorf("the Service range has not moved out of its host's subnet: %v", err)
	}
	s.refused(s.join("a", pinned("10.1.0.0/16", "fd00::/56"), node("h1"), node("h2", "192.0.2.2/24")), "host h2 has no IPv6 address")
	s.expect("a", unpinned, "h1", "[10.244.0.0/16]")
	s.refused(s.join("a", unpinned, node("late", "10.244.9.9/16")), "late (10.244.9.9)", "Cordon")
	if err := s.join("b", unpinned, node("h3", "2001:db8::3/64")); err != nil || !s.allocation("b").Pods[0].Prefix.Addr().Is6() {
		t.Errorf("hosts with IPv6 alone did not get the IPv6 defaults: %v", err)
	}
}

func TestAFreedCutWaitsForAllPools(t *testing.T) {
	s := newSite(t)
	s.pool("high", podPool("10.8.0.0/16"))
	s.pool("low", podPool("10.0.0.0/15"))
	for _, want := range []string{"10.0.0.0/16", "10.1.0.0/16", "10.8.0.0/16", "10.0.0.0/16"} {
		s.expect("a", unpinned, "h1", want)
		s.wiped("a", "h1")
		s.restart()
	}
}

func TestADeletedClustersRangeWaitsForItsLastWipe(t *testing.T) {
	s := newSite(t)
	s.pool("pods", podPool("10.0.0.0/16"))
	s.expect("old", unpinned, "h1", "[10.0.0.0/16]")
	s.do("old", "h1", lifecycle.TearDown)
	s.write(func(tx *store.Tx) error { record.Clusters.Delete(tx, "default/old"); return nil })
	s.refused(s.join("new", unpinned, node("h2")), `Pool "pods"`, "default/old", "host h1", "muster host forget")
	s.wiped("old", "h1")
	s.expect("new", unpinned, "h2", "[10.0.0.0/16]")
}

func TestARefusalChangesNothingEvenIfTheTransactionCommits(t *testing.T) {
	s := newSite(t)
	s.pool("pods", podPool("10.0.0.0/8", "fd00::/56"))
	s.expect("a", unpinned, "h1", "[10.0.0.0/16 fd00::/56]")
	before := s.Snapshot().Revision()
	var refusal error
	var allocation *record.Allocation
	s.write(func(tx *store.Tx) error {
		var cluster *api.Cluster
		cluster, allocation = joined(tx, "b", unpinned, node("h2"))
		refusal = Assign(tx, cluster, allocation)
		return nil
	})
	s.refused(refusal, "no IPv6 pod range is free")
	if s.Snapshot().Revision() != before || len(allocation.Pods)+len(allocation.Claims[0].PodCIDRs) > 0 {
		t.Errorf("the IPv4 half was kept: %+v", allocation)
	}
}

func TestCutsTooSmallForTheNodesAreRefused(t *testing.T) {
	s := newSite(t)
	s.pool("pods", api.PoolSpec{Use: api.UsePods, Ranges: []string{"10.0.0.0/8"}, MaskSize: api.MaskSize{IPv4: 24}})
	s.refused(s.join("a", unpinned, node("h1"), node("h2")), `Pool "pods" are too small for 2 node blocks of /24`)
}

func TestNoDefaultHoldsTheNodesResolver(t *testing.T) {
	for _, r := range slices.Concat(forPods.defaults, forServices.defaults) {
		if resolver := (protocol.Network{PodCIDRs: []netip.Prefix{r}}).DNSAddress(); r.Contains(resolver) {
			t.Errorf("%s holds %s", r, resolver)
		}
	}
}
