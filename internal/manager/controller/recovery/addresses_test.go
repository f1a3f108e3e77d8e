package recovery_test

import (
	"fmt"
	"net/netip"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

func (s site) addEndpoints(addresses string, announce api.Announcement) {
	_, err := s.Pools().Create(s.T.Context(), &api.Pool{
		ObjectMeta: metav1.ObjectMeta{Name: "services"}, Spec: api.PoolSpec{Use: api.UseEndpoints, Ranges: []string{addresses}, Announce: announce},
	}, metav1.CreateOptions{})
	s.Must(err)
}

func (s site) allocationOf(cluster string) *record.Allocation {
	view := s.Records()
	return record.AllocationFor(view, record.Clusters.Get(view, "default/"+cluster))
}

func (s site) nameAddress(cluster, address string) {
	s.machines[s.allocationOf(cluster).Steward].SetService(protocol.Wish{UID: cluster, Service: "default/web", Families: []protocol.FamilyWish{{Named: netip.MustParseAddr(address)}}})
	s.awaitAddress(cluster, address)
	s.awaitSealed(cluster)
}

func (s site) awaitAddress(cluster, address string) {
	s.T.Helper()
	s.Eventually(cluster+" holds only "+address, func() error {
		if held := s.allocationOf(cluster).Addresses.Held; len(held) != 1 || held[0].Address.String() != address {
			return fmt.Errorf("it has %v", held)
		}
		return nil
	})
}

func TestClustersThatSwappedAddressesAreBothTakenBack(t *testing.T) {
	s := newSite(t, 2)
	s.quiet("shop", 1, 0)
	s.quiet("blog", 1, 0)
	s.addEndpoints("192.168.9.1-192.168.9.3", "")
	s.nameAddress("shop", "192.168.9.1")
	s.nameAddress("blog", "192.168.9.2")
	saved := s.backUp()
	s.nameAddress("shop", "192.168.9.3")
	s.nameAddress("blog", "192.168.9.1")
	s.nameAddress("shop", "192.168.9.2")

	s.restoreWithSeals(saved)
	s.awaitReports()
	s.resume()
	for _, name := range []string{"shop", "blog"} {
		s.Must(s.AcceptCluster(t.Context(), "default", name))
	}
	s.awaitReview()
	s.awaitAddress("shop", "192.168.9.2")
	s.awaitAddress("blog", "192.168.9.1")
	s.CheckStore(2)
}

func TestAcceptingAClusterWithdrawsNoRoute(t *testing.T) {
	s := newSite(t, 1)
	s.quiet("shop", 1, 0)
	s.addEndpoints("203.0.113.0/30", api.AnnounceBGP)
	saved := s.backUp()
	addPeer := func() {
		_, err := s.SiteConfigs().Create(t.Context(), &api.SiteConfig{
			ObjectMeta: metav1.ObjectMeta{Name: api.SiteConfigName}, Spec: api.SiteConfigSpec{BGP: api.BGP{ASN: 64512, Peers: []api.BGPPeer{{Address: "192.168.255.1", ASN: 64500}}}},
		}, metav1.CreateOptions{})
		s.Must(err)
	}
	addPeer()
	s.nameAddress("shop", "203.0.113.1")

	s.restoreWithSeals(saved)
	s.awaitReports()
	s.resume()
	s.wantWords(fmt.Sprint(s.AcceptCluster(t.Context(), "default", "shop")), "Apply the latest SiteConfig")
	addPeer()
	s.awaitReview()
	s.awaitAddress("shop", "203.0.113.1")
}
