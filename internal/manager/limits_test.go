package manager_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
)

func limitDefault(s *managertest.Site, spec string) {
	manifest := "{apiVersion: muster.dev/v1, kind: Tenant, metadata: {name: default}, spec: {" + spec + "}}"
	_, err := s.Tenants().Patch(s.T.Context(), "default", types.ApplyPatchType, []byte(manifest), metav1.PatchOptions{FieldManager: "test"})
	s.Must(err)
}

func TestClustersMadeAtOnceStayWithinMaxHosts(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(8)
	limitDefault(s, "maxHosts: 5")
	// The freeze lets the line fill up, so that the claims share a transaction.
	s.SetFrozen(true)
	for i := range 4 {
		s.CreateCluster(fmt.Sprint("c", i), 1, 1)
	}
	s.Settle()
	s.SetFrozen(false)
	s.Eventually("two clusters are refused", func() error {
		list, err := s.Clusters("default").List(t.Context(), metav1.ListOptions{})
		s.Must(err)
		return wantEqual(len(slices.DeleteFunc(list.Items, func(c api.Cluster) bool { return !strings.Contains(c.Blocker().Message, "holds 4 and may hold 5") })), 2)
	})
	s.CheckStore(4)
	limitDefault(s, "maxHosts: 8")
	for i := range 4 {
		s.AwaitReason(fmt.Sprint("c", i), api.ReasonReady)
	}
}

func TestTenantDrawsOnlyFromItsHostsAndPools(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	addRacks(s, "112")
	addPool(s, "others", api.UsePods, "10.128.0.0/12")
	addPool(s, "ours", api.UsePods, "10.160.0.0/12")
	limitDefault(s, "hostSelector: {matchLabels: {rack: r2}}, pools: [ours]")

	s.Must(applyCluster(s, "shop", "controlPlane: {count: 3}"))
	_, why := s.AwaitReason("shop", api.ReasonUnschedulable)
	wantWords(t, why, "2 outside the Tenant's hostSelector")
	s.Must(applyCluster(s, "shop", "controlPlane: {count: 1}, network: {podCIDRs: [10.128.0.0/16]}"))
	_, why = s.AwaitReason("shop", api.ReasonUnschedulable)
	wantWords(t, why, "none of the Pools", "ours")

	s.Must(applyCluster(s, "shop", "controlPlane: {count: 1}"))
	cluster, _ := s.AwaitReason("shop", api.ReasonReady)
	if hosts := s.HostsOf("shop"); !slices.Equal(hosts, []string{"h3"}) || cluster.Status.PodCIDRs[0] != "10.160.0.0/16" {
		t.Errorf("the cluster has %v and %v", hosts, cluster.Status.PodCIDRs)
	}
}

func TestHostWithoutAnIPFamilyIsPassedOver(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(2)
	s.Must(applyCluster(s, "shop", "controlPlane: {count: 1}, network: {podCIDRs: [10.128.0.0/16, 'fd00:1::/56']}"))
	_, why := s.AwaitReason("shop", api.ReasonUnschedulable)
	wantWords(t, why, "IP family", "h1 h2")

	both := s.NewMachine("h3")
	both.Config.OS = s.World.Host("h3", []netip.Prefix{netip.MustParsePrefix("192.168.0.9/16"), netip.MustParsePrefix("fd00::9/64")})
	both.Start()
	s.AwaitReason("shop", api.ReasonReady)
}
