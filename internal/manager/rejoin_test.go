package manager_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos/simulated"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

// etcdSite has the cluster shop, whose control plane is on the first hosts, and no host to spare.
type etcdSite struct {
	*managertest.Site
	machines map[string]*managertest.Machine
}

func newEtcdSite(t *testing.T, controlPlanes, workers int32) etcdSite {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(int(controlPlanes + workers))
	s.CreateCluster("shop", controlPlanes, workers)
	s.AwaitReason("shop", api.ReasonReady)
	return etcdSite{s, machines}
}

func (s etcdSite) claim(host string) record.Claim {
	_, claim := record.HolderOf(s.Records(), host)
	return *claim
}

func (s etcdSite) loseData(hosts ...string) {
	for _, host := range hosts {
		s.machines[host].Kill()
		if !s.machines[host].LoseEtcdData() {
			s.T.Fatalf("%s had no data", host)
		}
	}
	for _, host := range hosts {
		s.machines[host].Start()
	}
}

// awaitFreshData waits until a member has other data than in an earlier claim, and all is well.
func (s etcdSite) awaitFreshData(was record.Claim) {
	s.T.Helper()
	s.Eventually(was.Host+" has fresh data", func() error {
		if is := s.claim(was.Host); is.EtcdData == was.EtcdData || is.UID != was.UID || is.Unsettled() {
			return fmt.Errorf("it is %s, with data %d", is.Describe(), is.EtcdData)
		}
		return nil
	})
	s.AwaitReason("shop", api.ReasonReady)
	awaitWords(s.Site, api.ClusterQuorum, "every member")
}

// readdress changes a machine's address, and waits until that has been noticed.
func (s etcdSite) readdress(host, address string) {
	s.T.Helper()
	m := s.machines[host]
	m.StopAgent()
	m.SetAddresses(netip.MustParsePrefix(address))
	m.Start()
	s.AwaitHost(host, "has lost its address", func(h *api.Host) bool {
		return record.HasLostAddress(h) && strings.Contains(h.Status.Progress.Problem, "muster host rejoin "+host)
	})
	s.First.AwaitLink(host)
}

// rejoin outlasts an agent that is still connecting.
func (s etcdSite) rejoin(host string) (result api.RejoinResult, refusal error) {
	s.T.Helper()
	s.Eventually(host+" answers", func() error {
		_, err := s.CheckHost(s.T.Context(), host)
		return err
	})
	return s.RejoinHost(s.T.Context(), host, api.RejoinRequest{})
}

func (s etcdSite) mustRejoin(host string) {
	s.T.Helper()
	_, err := s.rejoin(host)
	s.Must(err)
}

func (s etcdSite) refusesRejoin(host string, words ...string) {
	s.T.Helper()
	_, err := s.rejoin(host)
	refusedWith(s.T.(*testing.T), err, words...)
}

func TestAMemberThatLosesItsDataRejoinsUnaskedOnceADay(t *testing.T) {
	s := newEtcdSite(t, 3, 0)
	s.machines["h1"].AddVolume("db/h1")
	was := s.claim("h1")
	s.loseData("h1")
	s.awaitFreshData(was)
	events, err := s.Events(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{})
	if s.Must(err); !strings.Contains(fmt.Sprint(events.Items), "MemberDataLost") {
		t.Errorf("no event tells of it: %v", events.Items)
	}
	if is := s.claim("h1"); !slices.Equal(is.PodCIDRs, was.PodCIDRs) || len(s.machines["h1"].Volumes()) != 1 {
		t.Errorf("h1 has the blocks %v and the volumes %v", is.PodCIDRs, s.machines["h1"].Volumes())
	}

	t.Log("the second time is left to an operator")
	was = s.claim("h1")
	s.loseData("h1")
	awaitWords(s.Site, api.ClusterRepaired, api.ReasonRepairHalted, "has lost its data again", "muster host rejoin h1")
	s.Settle()
	if s.claim("h1").EtcdData != was.EtcdData {
		t.Fatal("h1 has rejoined again")
	}
	s.mustRejoin("h1")
	s.awaitFreshData(was)
}

func TestTwoLostOfThreeWaitForARestoreFromTheThird(t *testing.T) {
	s := newEtcdSite(t, 3, 0)
	was := s.claim("h1")
	s.loseData("h1", "h2")
	awaitWords(s.Site, api.ClusterQuorum, api.ReasonQuorumLost, "lost its data on h1, h2", "--from-member")
	s.refusesRejoin("h1", "cannot spare", "--from-member")
	s.Settle()
	if is := s.claim("h1"); is.State != was.State {
		t.Fatalf("h1 is %s", is.Describe())
	}
	s.Must(s.RestoreCluster(t.Context(), metav1.NamespaceDefault, "shop", api.RestoreRequest{Member: api.RestoreBestMember}))
	s.awaitFreshData(was)
	if seed := s.claim("h3"); seed.EtcdData > s.claim("h1").EtcdData || seed.EtcdData > s.claim("h2").EtcdData {
		t.Error("etcd was not rebuilt on h3")
	}
}

// loseDisk leaves a machine only its identity, as one has that was installed and enrolled again.
func (s etcdSite) loseDisk(host string) {
	m := s.machines[host]
	m.Kill()
	m.LoseFiles()
	s.Must(os.Remove(filepath.Join(m.Config.DataDir, "state.json")))
	m.Start()
}

func TestAFounderWithABlankDiskFoundsNothing(t *testing.T) {
	t.Run("one of three", func(t *testing.T) {
		s := newEtcdSite(t, 3, 0)
		was := s.claim("h2")
		s.loseDisk("h2")
		s.awaitFreshData(was)
	})
	t.Run("the only one", func(t *testing.T) {
		s := newEtcdSite(t, 1, 0)
		s.loseDisk("h1")
		awaitWords(s.Site, api.ClusterReady, api.ReasonQuorumLost, "lost its data on h1", "--snapshot latest")
		s.refusesRejoin("h1", "only etcd member", "--snapshot latest")
		if s.machines["h1"].Check("etcd").Running {
			t.Error("an empty etcd runs")
		}
	})
}

func TestFreshDataIsOnlyForAMemberThatCanBeSpared(t *testing.T) {
	s := newEtcdSite(t, 3, 1)
	tenant := visitAsTenant(s.Site, "default")
	_, err := visitAsTenant(s.Site, "other").RejoinHost(t.Context(), "h2", api.RejoinRequest{})
	refusedWith(t, err, "holds no host")
	_, err = tenant.RejoinHost(t.Context(), "h2", api.RejoinRequest{Address: "10.0.0.1/8"})
	refusedWith(t, err, "no IP address")
	if result, err := s.rejoin("h4"); err != nil || result.FreshEtcdData || result.Addresses != nil {
		t.Fatalf("a worker that has its address gets %+v, %v", result, err)
	}

	s.machines["h3"].Kill()
	awaitWords(s.Site, api.ClusterQuorum, "without h3")
	s.refusesRejoin("h2", "cannot spare", "h3 is not healthy")
	s.machines["h3"].Start()
	s.AwaitReason("shop", api.ReasonReady)
	awaitWords(s.Site, api.ClusterQuorum, "every member")

	t.Log("the order outlasts its manager")
	was := s.claim("h2")
	_, err = tenant.RejoinHost(t.Context(), "h2", api.RejoinRequest{})
	s.Must(err)
	s.StopManager()
	s.StartManager()
	s.awaitFreshData(was)
}

func TestACorruptMemberIsNamedAndRejoins(t *testing.T) {
	s := newEtcdSite(t, 3, 0)
	was := s.claim("h2")
	s.machines["h2"].CorruptEtcd()
	awaitWords(s.Site, api.ClusterReady, api.ReasonEtcdCorrupt, "muster host rejoin h2")
	s.mustRejoin("h2")
	s.awaitFreshData(was)
}

func TestAHostRejoinsAtItsNewAddress(t *testing.T) {
	s := newEtcdSite(t, 1, 2)
	admin, tenant := visit(s.Site, adminConfig(s.Site, s.First)), visitAsTenant(s.Site, "default")
	var seenByPeer atomic.Value
	s.machines["h3"].OnPlan(func(node *protocol.Node) string {
		seenByPeer.Store(node.Peers[0].Address().String())
		return ""
	})

	t.Log("the only control-plane host keeps its data, and takes the endpoint along")
	was := s.claim("h1")
	admin.expect(http.StatusOK, "PATCH", siteAPI+"/hosts/h1", `{"spec": {"address": "`+was.Addresses[0].Addr().String()+`"}}`)
	s.readdress("h1", "192.168.7.1/16")
	awaitWords(s.Site, api.ClusterReady, api.ReasonAddressChanged, "muster host rejoin h1")
	_, err := tenant.RejoinHost(t.Context(), "h1", api.RejoinRequest{})
	refusedWith(t, err, "ask an administrator")
	s.mustRejoin("h1")
	cluster, _ := s.AwaitReason("shop", api.ReasonReady)
	is, host := s.claim("h1"), s.AwaitPhase("h1", api.HostClaimed)
	if is.UID != was.UID || is.EtcdData != was.EtcdData || host.Spec.Address != "192.168.7.1" || cluster.Status.Endpoint != "https://192.168.7.1:6443" || seenByPeer.Load() != "192.168.7.1" {
		t.Fatalf("the claim is %+v, the Host has %s, the endpoint is %s, and a peer knows %v", is, host.Spec.Address, cluster.Status.Endpoint, seenByPeer.Load())
	}

	t.Log("no address gets two owners")
	s.readdress("h2", s.claim("h3").Addresses[0].String())
	s.refusesRejoin("h2", "belongs to another host (h3")
	s.readdress("h2", netip.PrefixFrom(was.PodCIDRs[0].Addr().Next(), 24).String())
	s.refusesRejoin("h2", "the cluster's own range")
	s.readdress("h2", "fd00::2/64")
	s.refusesRejoin("h2", "no IPv4 address")

	t.Log("a tenant moves a host only within its subnet")
	s.readdress("h2", "172.30.0.2/24")
	s.Eventually("h2 is refused", func() error {
		if _, err := tenant.RejoinHost(t.Context(), "h2", api.RejoinRequest{}); !strings.Contains(fmt.Sprint(err), "outside its subnet") {
			return fmt.Errorf("the answer is %w", err)
		}
		return nil
	})
	s.readdress("h2", "192.168.7.2/16")
	s.Eventually("h2 rejoins", func() error {
		_, err := tenant.RejoinHost(t.Context(), "h2", api.RejoinRequest{})
		return err
	})
	s.AwaitReason("shop", api.ReasonReady)

	t.Log("two hosts swap their addresses")
	second, third := s.claim("h2").Addresses[0], s.claim("h3").Addresses[0]
	s.readdress("h2", third.String())
	s.readdress("h3", second.String())
	s.mustRejoin("h2")
	s.mustRejoin("h3")
	s.AwaitReason("shop", api.ReasonReady)
	s.CheckStore(3)
}

func TestMembersMoveWithTheirDataUnlessAllHaveMoved(t *testing.T) {
	s := newEtcdSite(t, 3, 0)
	was := s.claim("h2")
	s.readdress("h1", "192.168.7.1/16")
	s.readdress("h2", "192.168.7.2/16")
	awaitWords(s.Site, api.ClusterQuorum, api.ReasonAddressChanged, "muster host rejoin h1")
	s.mustRejoin("h1")
	awaitWords(s.Site, api.ClusterReady, "muster host rejoin h2")
	s.mustRejoin("h2")
	s.AwaitReason("shop", api.ReasonReady)
	if s.claim("h2").EtcdData != was.EtcdData {
		t.Error("h2 has lost its data")
	}

	for n := 1; n <= 3; n++ {
		s.readdress(fmt.Sprint("h", n), fmt.Sprintf("192.168.8.%d/16", n))
	}
	awaitWords(s.Site, api.ClusterQuorum, api.ReasonAddressChanged, "all have other addresses", "--from-member")
	s.refusesRejoin("h1", "cannot find each other")
	s.Must(s.RestoreCluster(t.Context(), metav1.NamespaceDefault, "shop", api.RestoreRequest{Member: api.RestoreBestMember}))
	s.awaitFreshData(was)
}

func TestARepeatedMoveCostsNoMemberItsData(t *testing.T) {
	s := newEtcdSite(t, 3, 0)
	was := s.claim("h1")
	s.readdress("h1", "192.168.7.1/16")
	s.machines["h1"].OnPlan(func(*protocol.Node) string { return "it is slow to start" })
	s.mustRejoin("h1")
	s.refusesRejoin("h1", "still taking up a change")
	if is := s.claim("h1"); is.NeedsFreshEtcd() || is.EtcdData != was.EtcdData {
		t.Errorf("h1 is %s", is.Describe())
	}
}

// olderAgent answers no question for its present addresses.
type olderAgent struct{ *simulated.Host }

func (o olderAgent) Addresses(want netip.Addr) ([]netip.Prefix, error) {
	if !want.IsValid() {
		return nil, nil
	}
	return o.Host.Addresses(want)
}

func TestAnOlderAgentIsGivenNoNewAddress(t *testing.T) {
	s := newEtcdSite(t, 1, 1)
	s.machines["h2"].Config.OS = olderAgent{s.machines["h2"].Host}
	s.readdress("h2", "192.168.7.2/16")
	s.refusesRejoin("h2", "too old", "muster upgrade agents")
}

func TestOneFullDiskOfThreeIsNamed(t *testing.T) {
	s := newEtcdSite(t, 3, 0)
	s.machines["h2"].SetEtcdDisk(&protocol.EtcdDisk{Path: "/data/etcd", Full: true})
	awaitWords(s.Site, api.ClusterReady, api.ReasonDiskFull, "/data/etcd on host h2 is full")
	awaitWords(s.Site, api.ClusterQuorum, "majority without h2")
	s.machines["h2"].SetEtcdDisk(nil)
	s.AwaitReason("shop", api.ReasonReady)
}

func TestALargerQuotaReachesEveryMemberOfAFullEtcd(t *testing.T) {
	s := newEtcdSite(t, 3, 0)
	s.machines["h1"].FillEtcd()
	awaitWords(s.Site, api.ClusterEtcdHasRoom, api.ReasonEtcdFull, "2048 MiB of 2048 MiB", "quota-backend-bytes")
	awaitWords(s.Site, api.ClusterReady, api.ReasonEtcdFull)
	awaitWords(s.Site, api.ClusterQuorum, "has a majority, but is full")
	metrics := visit(s.Site, adminConfig(s.Site, s.First)).expect(http.StatusOK, "GET", "/metrics", "")
	for _, line := range []string{`muster_clusters{condition="EtcdHasRoom",status="False"} 1`, "muster_cluster_etcd_quota_max_ratio 1\n"} {
		if !strings.Contains(metrics, line) {
			t.Errorf("the metrics lack %s", line)
		}
	}
	s.PatchSpec("shop", `{"extraArgs": {"etcd": {"quota-backend-bytes": "4294967296"}}}`)
	s.AwaitReason("shop", api.ReasonReady)
}

func TestAFullDiskIsNamedAndNoRestoreAdvised(t *testing.T) {
	s := newEtcdSite(t, 1, 0)
	h1 := s.machines["h1"]
	var spared atomic.Bool
	h1.OnPlan(func(node *protocol.Node) string {
		spared.Store(slices.Contains(node.Steward.Orders.ShortOfDisk, "h1"))
		return ""
	})
	h1.SetEtcdDisk(&protocol.EtcdDisk{Path: "/data/etcd"})
	awaitWords(s.Site, api.ClusterEtcdHasRoom, api.ReasonDiskLow, "/data/etcd on host h1")
	s.Eventually("the steward is to spare h1", func() error { return map[bool]error{false: os.ErrNotExist}[spared.Load()] })

	h1.SetEtcdDisk(&protocol.EtcdDisk{Path: "/data/etcd", Full: true})
	awaitWords(s.Site, api.ClusterQuorum, api.ReasonDiskFull, "/data/etcd on host h1 is full")
	if cluster, _ := s.AwaitReason("shop", api.ReasonDiskFull); strings.Contains(fmt.Sprint(cluster.Status.Conditions), "restore") {
		t.Errorf("the conditions are %v", cluster.Status.Conditions)
	}
	h1.SetEtcdDisk(nil)
	s.AwaitReason("shop", api.ReasonReady)
}
