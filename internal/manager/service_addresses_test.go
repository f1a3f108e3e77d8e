package manager_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

// addressSite has clusters whose Services want addresses. Its Pool near has the two .1 and .2 of 192.168.9.0/24.
type addressSite struct {
	*managertest.Site
	machines map[string]*managertest.Machine
}

func newAddressSite(t *testing.T, workers map[string]int32) addressSite {
	t.Parallel()
	s := addressSite{Site: managertest.NewSite(t)}
	s.machines = s.AddHosts(4)
	for name, count := range workers {
		s.CreateCluster(name, 1, count)
		s.AwaitReason(name, api.ReasonReady)
	}
	s.addPool("near", "192.168.9.1-192.168.9.2", "")
	return s
}

func (s addressSite) addPool(name, addresses string, announce api.Announcement) {
	_, err := s.Pools().Create(s.T.Context(), &api.Pool{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.PoolSpec{Use: api.UseEndpoints, Ranges: []string{addresses}, Announce: announce},
	}, metav1.CreateOptions{})
	s.Must(err)
}

func (s addressSite) allocation(cluster string) *record.Allocation {
	view := s.Records()
	return record.AllocationFor(view, record.Clusters.Get(view, "default/"+cluster))
}

func (s addressSite) steward(cluster string) *managertest.Machine {
	return s.machines[s.allocation(cluster).Steward]
}

// wish takes an empty address for any.
func (s addressSite) wish(cluster, service, address, pool string) {
	named, _ := netip.ParseAddr(address)
	if !s.steward(cluster).SetService(protocol.Wish{UID: service, Service: "default/" + service, Pool: pool, Families: []protocol.FamilyWish{{Named: named}}}) {
		s.T.Fatalf("the API of %s does not answer", cluster)
	}
}

// told waits until the steward's plan has some words about a Service: its addresses, or why it has none.
func (s addressSite) told(cluster, service, words string) {
	s.T.Helper()
	s.Eventually(fmt.Sprintf("%s is told %q", service, words), func() error {
		answers := plan.ForHost(s.Records(), s.allocation(cluster).Steward).Node.Steward.Answers
		if i := slices.IndexFunc(answers, func(a protocol.Answer) bool { return a.UID == service }); i < 0 || !strings.Contains(fmt.Sprint(answers[i].Addresses, answers[i].Refusal), words) {
			return fmt.Errorf("the answers are %v", answers)
		}
		return nil
	})
}

func (s addressSite) says(cluster, condition, words string) {
	s.T.Helper()
	s.Eventually(fmt.Sprintf("%s says %q", condition, words), func() error {
		if said := meta.FindStatusCondition(record.Clusters.Get(s.Records(), "default/"+cluster).Status.Conditions, condition); said == nil || !strings.Contains(said.Message, words) {
			return fmt.Errorf("it is %v", said)
		}
		return nil
	})
}

func TestAnAddressIsNotReissuedWhileASilentHostMayAnnounceIt(t *testing.T) {
	s := newAddressSite(t, map[string]int32{"shop": 1, "blog": 0})
	s.wish("shop", "web", "192.168.9.2", "")
	s.told("shop", "web", "{192.168.9.2 false}")
	worker := slices.DeleteFunc(s.HostsOf("shop"), func(host string) bool { return host == s.allocation("shop").Steward })[0]
	s.Settle()
	s.machines[worker].StopAgent()
	s.steward("shop").DeleteService("web")
	s.wish("blog", "heir", "192.168.9.2", "")
	s.says("shop", api.ClusterAddressesReturned, "192.168.9.2 cannot be given again while "+worker+" is silent")
	s.told("blog", "heir", "192.168.9.2 is in use")
	if err := s.Pools().Delete(t.Context(), "near", metav1.DeleteOptions{}); err == nil || !strings.Contains(err.Error(), "192.168.9.2") {
		t.Errorf("deleting the Pool gives %v", err)
	}

	s.machines[worker].Start()
	s.told("blog", "heir", "{192.168.9.2 false}")
	s.CheckStore(3)
}

func TestATenantsServicesStayWithinItsPoolsAndItsLimit(t *testing.T) {
	s := newAddressSite(t, map[string]int32{"shop": 0, "blog": 0})
	s.addPool("theirs", "192.168.8.0/24", "")
	s.addPool("elsewhere", "10.9.9.0/24", "")
	_, err := s.Tenants().Create(t.Context(), &api.Tenant{
		ObjectMeta: metav1.ObjectMeta{Name: "default"}, Spec: api.TenantSpec{MaxAddresses: new(int32(1)), Pools: []string{"near", "elsewhere"}},
	}, metav1.CreateOptions{})
	s.Must(err)
	for service, c := range map[string]struct{ address, pool, refusal string }{
		"another's address": {"192.168.8.1", "", "not among the addresses that the cluster may draw from"},
		"another's Pool":    {"", "theirs", `"theirs" is no IPv4 Pool`},
		"another subnet":    {"10.9.9.9", "", "no usable address of any node's subnet"},
	} {
		s.wish("shop", service, c.address, c.pool)
		s.told("shop", service, c.refusal)
	}
	s.wish("shop", "one", "", "")
	s.told("shop", "one", "{192.168.9.1 false}")
	s.wish("blog", "two", "", "")
	s.told("blog", "two", "raise its maxAddresses")
	s.Eventually("the Tenant counts it", func() error {
		if tenant := record.Tenants.Get(s.Records(), "default"); tenant.Status.Addresses != 1 {
			return fmt.Errorf("it has %+v", tenant.Status)
		}
		return nil
	})
	_, err = s.Tenants().Patch(t.Context(), "default", "application/merge-patch+json", []byte(`{"spec": {"maxAddresses": 3}}`), metav1.PatchOptions{})
	s.Must(err)
	s.told("blog", "two", "{192.168.9.2 false}")
	s.wish("blog", "three", "", "")
	s.told("blog", "three", "has no free IPv4 address")

	t.Log("a Service that names a taken address keeps the one that it has")
	s.wish("shop", "one", "192.168.9.2", "")
	s.told("shop", "one", "{192.168.9.1 false}]192.168.9.2 is in use")
}

func TestRoutersAndPasswordsReachOnlyHostsThatAnnounce(t *testing.T) {
	s := newAddressSite(t, map[string]int32{"shop": 0})
	s.addPool("routed", "203.0.113.0/30", api.AnnounceBGP)
	s.wish("shop", "web", "203.0.113.1", "")
	s.told("shop", "web", "no node has a peer")
	s.steward("shop").DeleteService("web")

	config := &api.SiteConfig{ObjectMeta: metav1.ObjectMeta{Name: api.SiteConfigName}, Spec: api.SiteConfigSpec{BGP: api.BGP{ASN: 64512, Peers: []api.BGPPeer{
		{Address: "192.168.255.1", ASN: 64500, PasswordRef: &api.SecretRef{Namespace: "default", Name: "bgp"}},
		{Address: "192.168.255.2", ASN: 64500, HostSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"rack": "far"}}},
	}}}}
	s.Settle()
	_, err := s.SiteConfigs().Create(t.Context(), config, metav1.CreateOptions{})
	s.Must(err)
	s.CreateCluster("blog", 1, 0)
	s.says("blog", api.ClusterReady, "no host announces 203.0.113.0: the session of")
	s.says("blog", api.ClusterAnnounced, "its passwordRef must name a Secret")
	_, err = s.Secrets("default").Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "bgp"}, Data: map[string][]byte{"password": []byte("sesame\n")}}, metav1.CreateOptions{})
	s.Must(err)
	s.AwaitReason("blog", api.ReasonReady)
	routersOf := func(cluster string) []protocol.Router {
		return plan.ForHost(s.Records(), s.allocation(cluster).Steward).Node.Announce.Routers
	}
	if routers := routersOf("blog"); len(routers) != 1 || routers[0].Password != "sesame" || routersOf("shop") != nil {
		t.Errorf("the one has %v, and the other %v", routers, routersOf("shop"))
	}

	for what, err := range map[string]error{
		"default/blog":  s.SiteConfigs().Delete(t.Context(), api.SiteConfigName, metav1.DeleteOptions{}),
		"siteconfig/":   s.Secrets("default").Delete(t.Context(), "bgp", metav1.DeleteOptions{}),
		"spec.announce": second(s.Pools().Patch(t.Context(), "routed", "application/merge-patch+json", []byte(`{"spec": {"announce": "l2"}}`), metav1.PatchOptions{})),
	} {
		if err == nil || !strings.Contains(err.Error(), what) {
			t.Errorf("want a refusal that names %s, got %v", what, err)
		}
	}
}

func second[T any](_ T, err error) error { return err }
