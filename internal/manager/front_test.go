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

// addRacks starts hosts h1, h2 and so on in the racks that the digits name. Rack N is the subnet 10.9.N.0/24.
func addRacks(s *managertest.Site, racks string) map[string]*managertest.Machine {
	machines := map[string]*managertest.Machine{}
	for i, rack := range strings.Split(racks, "") {
		name := fmt.Sprint("h", i+1)
		_, err := s.Hosts().Create(s.T.Context(), &api.Host{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"rack": "r" + rack}}}, metav1.CreateOptions{})
		s.Must(err)
		m := s.NewMachine(name)
		m.Host = s.World.Host(name, []netip.Prefix{netip.MustParsePrefix(fmt.Sprintf("10.9.%s.%d/24", rack, i+1))})
		m.Config.OS, machines[name] = m.Host, m
		m.Start()
	}
	for name := range machines {
		s.AwaitPhase(name, api.HostAvailable)
	}
	return machines
}

func addPool(s *managertest.Site, name string, use api.PoolUse, ranges ...string) {
	_, err := s.Pools().Create(s.T.Context(), &api.Pool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.PoolSpec{Use: use, Ranges: ranges}}, metav1.CreateOptions{})
	s.Must(err)
}

func applyCluster(s *managertest.Site, name, spec string) error {
	manifest := fmt.Sprintf("{apiVersion: muster.dev/v1, kind: Cluster, metadata: {name: %s}, spec: {%s}}", name, spec)
	_, err := s.Clusters("default").Patch(s.T.Context(), name, types.ApplyPatchType, []byte(manifest), metav1.PatchOptions{FieldManager: "test"})
	return err
}

func wantWords(t *testing.T, message string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(message, word) {
			t.Errorf("wanted %q in: %s", word, message)
		}
	}
}

const floating = "network: {endpoint: {mode: floating}}"

func TestFloatingAddressHasOneOwnerUntilItsHostsAreWiped(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := addRacks(s, "111")
	addPool(s, "front", api.UseEndpoints, "10.9.1.200")
	s.Must(applyCluster(s, "a", "controlPlane: {count: 1}, "+floating))
	if a, _ := s.AwaitReason("a", api.ReasonReady); a.Status.Endpoint != "https://10.9.1.200:6443" {
		t.Fatalf("the endpoint is %s", a.Status.Endpoint)
	}
	s.Must(applyCluster(s, "pinned", "controlPlane: {count: 1}, network: {endpoint: {address: 10.9.1.200}}"))
	_, why := s.AwaitReason("pinned", api.ReasonUnschedulable)
	wantWords(t, why, "10.9.1.200", "default/a")
	s.DeleteCluster("pinned")

	holder := machines[s.HostsOf("a")[0]]
	holder.Kill()
	s.DeleteCluster("a")
	s.Must(applyCluster(s, "b", "controlPlane: {count: 1}, "+floating))
	_, why = s.AwaitReason("b", api.ReasonUnschedulable)
	wantWords(t, why, "no endpoints Pool has a free address", "10.9.1.0/24")
	s.CheckStore(1)
	holder.Start()
	if b, _ := s.AwaitReason("b", api.ReasonReady); !slices.Equal(b.Status.Addresses, []string{"10.9.1.200"}) {
		t.Errorf("the addresses are %v", b.Status.Addresses)
	}
}

func TestFloatingAddressAndItsHostsAreChosenTogether(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	addRacks(s, "1233123")
	addPool(s, "front", api.UseEndpoints, "10.9.3.200-10.9.3.210")
	const spread = "controlPlane: {count: 3, spread: {key: rack, max: 1}}, "
	s.Must(applyCluster(s, "shop", spread+floating))
	_, why := s.AwaitReason("shop", api.ReasonUnschedulable)
	wantWords(t, why, "one subnet", "gateways")

	s.Must(applyCluster(s, "shop", spread+"gateways: {count: 2}, "+floating))
	s.AwaitReason("shop", api.ReasonReady)
	gateways, err := s.Hosts().List(t.Context(), metav1.ListOptions{LabelSelector: api.LabelGroup + "=gateways,rack=r3"})
	s.Must(err)
	if len(gateways.Items) != 2 || len(gateways.Items[0].Status.Claim.PodCIDRs) != 0 {
		t.Fatalf("the gateways in the address's rack are %+v", gateways.Items)
	}

	s.Must(applyCluster(s, "shop", spread+floating))
	_, why = s.AwaitReason("shop", api.ReasonUnschedulable)
	wantWords(t, why, "Keep at least one gateway")
	s.CheckStore(5)
}

func TestGatewaysComeAndGoAndTheAddressStays(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	addRacks(s, "111")
	addPool(s, "front", api.UseEndpoints, "10.9.1.200/30")
	for _, count := range []int{0, 2, 1, 0} {
		s.Must(applyCluster(s, "shop", fmt.Sprintf("controlPlane: {count: 1}, gateways: {count: %d}, %s", count, floating)))
		if cluster, _ := s.AwaitReason("shop", api.ReasonReady); cluster.Status.Endpoint != "https://10.9.1.200:6443" {
			t.Fatalf("with %d gateways the endpoint is %s", count, cluster.Status.Endpoint)
		}
		s.CheckStore(1 + count)
	}
	wantError(t, applyCluster(s, "shop", "controlPlane: {count: 1}, network: {endpoint: {mode: hosts}}"), "endpoint.mode")
	wantError(t, applyCluster(s, "shop", "controlPlane: {count: 1}, network: {endpoint: {address: 10.9.1.201}}"), "endpoint.address")
}

func TestExternalEndpointListsTheAPIServers(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	addRacks(s, "123")
	s.Must(applyCluster(s, "shop", "controlPlane: {count: 3}, network: {endpoint: {mode: external, address: api.shop.example, port: 8443}}"))
	cluster, _ := s.AwaitReason("shop", api.ReasonReady)
	if status := cluster.Status; status.Endpoint != "https://api.shop.example:8443" || strings.Join(status.APIServers, " ") != "10.9.1.1:8443 10.9.2.2:8443 10.9.3.3:8443" {
		t.Errorf("the status is %+v", status)
	}
}

func TestFrontIsValidatedAllAtOnce(t *testing.T) {
	t.Parallel()
	err := applyCluster(managertest.NewSite(t), "shop", `controlPlane: {count: 1}, network: {endpoint: {mode: external, scope: pod}},
		gateways: {count: -1, ports: [{from: 80, to: 90}, {from: 90}, {from: 6000, to: 7000}, {from: 9, to: 8, protocol: SCTP}]},
		jumpHost: {port: 22, authorizedKeys: ["-----BEGIN OPENSSH PRIVATE KEY----- hunter2"]}`)
	wantWords(t, fmt.Sprint(err), "endpoint.address", "endpoint.scope", "gateways.count", "ports[1]", "includes 6443", "ports[3].protocol", "jumpHost.port", "authorizedKeys[0]")
	if strings.Contains(fmt.Sprint(err), "hunter2") {
		t.Errorf("the refusal repeats what may be a private key: %v", err)
	}
}

func TestDefaultIsFloatingWhereAPoolFitsAndCostsNoSpread(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	addRacks(s, "111123")
	addPool(s, "front", api.UseEndpoints, "10.9.1.200-10.9.1.210")
	for _, c := range []struct {
		name, spec string
		want       api.EndpointMode
	}{
		{"spread", "controlPlane: {count: 3, spread: {key: rack}}", api.EndpointHosts},
		{"together", "controlPlane: {count: 3}", api.EndpointFloating},
	} {
		s.Must(applyCluster(s, c.name, c.spec))
		if cluster, _ := s.AwaitReason(c.name, api.ReasonReady); cluster.Status.EndpointMode != c.want || cluster.Spec.Network.Endpoint.Mode != "" {
			t.Errorf("%s has the mode %s", c.name, cluster.Status.EndpointMode)
		}
	}
}
