package prefixfilter

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

func TestEachHostMayAnnounceOnlyItsClustersRoutedAddresses(t *testing.T) {
	host := func(cluster string, phase api.HostPhase, addresses ...string) api.Host {
		return api.Host{Status: api.HostStatus{Phase: phase, Addresses: addresses, Claim: &api.HostClaim{Cluster: cluster}}}
	}
	permits := Permits([]api.Cluster{
		{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "shop"}, Status: api.ClusterStatus{Announce: api.AnnounceBGP, Addresses: []string{"192.0.2.1"}, ServiceAddresses: []api.ServiceAddress{
			{Address: "2001:db8::1", Announce: api.AnnounceBGP}, {Address: "192.0.2.2", Announce: api.AnnounceBGP, Released: true}, {Address: "10.0.1.200", Announce: api.AnnounceL2},
		}}},
		{ObjectMeta: metav1.ObjectMeta{Namespace: "b", Name: "shop"}, Status: api.ClusterStatus{Addresses: []string{"10.0.1.201"}}},
	}, []api.Host{host("a/shop", api.HostClaimed, "10.0.1.11/24", "fd00::11/64"), host("a/shop", api.HostQuarantined, "10.0.1.12/24"), host("b/shop", api.HostClaimed, "10.0.1.13/24"), {}})

	const bird = `filter muster {
  # a/shop
  if net.type = NET_IP4 && from ~ [10.0.1.11] && net ~ [192.0.2.1/32] then accept;
  # a/shop
  if net.type = NET_IP6 && from ~ [fd00::11] && net ~ [2001:db8::1/128] then accept;
  reject;
}
`
	if got := BIRD(permits); got != bird {
		t.Error(got)
	}
	frr := FRR(permits)
	for _, want := range []string{
		"ip prefix-list muster-a.shop seq 1 permit 192.0.2.1/32\n", "route-map muster permit 2\n match peer fd00::11\n match ipv6 address prefix-list muster-a.shop\n", "route-map muster deny",
	} {
		if !strings.Contains(frr, want) || strings.Count(frr, "match peer") != 2 {
			t.Errorf("want %q in\n%s", want, frr)
		}
	}
}
