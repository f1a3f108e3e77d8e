package placement

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/muster/muster/api"
)

// differences are the ways in which a host can differ from its twin. The index must tell the two apart by each.
var differences = []func(*api.Host){
	func(*api.Host) {},
	func(h *api.Host) { h.Labels["gpu"] = "yes" },
	func(h *api.Host) { h.Spec.Tenant = "another" },
	func(h *api.Host) { h.Spec.Tenant = "shop" },
	func(h *api.Host) { h.Spec.Unschedulable = true },
	func(h *api.Host) { h.Spec.BMC = nil },
	func(h *api.Host) { h.Status.OS = &api.InstalledOS{Image: "p"} },
	func(h *api.Host) { h.Status.Facts.CPU = resource.MustParse("8500m") },
	func(h *api.Host) { h.Status.Facts.Memory = resource.MustParse("32769Mi") },
	func(h *api.Host) { h.Status.Facts.Architecture = "riscv64" },
	func(h *api.Host) { h.Status.Facts.Lacks = []string{"runc"} },
	func(h *api.Host) { h.Status.Facts.Lacks = []string{"ctr"} },
	func(h *api.Host) { h.Status.Addresses = []string{"fd00::1/128"} },
	func(h *api.Host) { h.Status.Addresses = []string{"10.8.0.7/24"} },
	func(h *api.Host) { h.Status.Addresses = []string{"10.9.0.7/24"} },
	func(h *api.Host) { h.Status.Addresses = []string{"10.9.0.1/32"} },
	func(h *api.Host) { h.Status.Addresses = []string{"10.9.0.2/32"} },
	func(h *api.Host) { h.Status.LastServed = &api.LastServed{Namespace: "another"} },
	func(h *api.Host) { h.Status.LastServed = &api.LastServed{Namespace: "shop"} },
	func(h *api.Host) { h.Status.LastServed = &api.LastServed{Namespace: "shop", Mixed: true} },
	func(h *api.Host) { h.Status.LastServed = &api.LastServed{Namespace: "shop", TenantUID: "earlier"} },
}

// demands are the ways in which a request can care about those differences.
var demands = []func(*Request){
	func(r *Request) { r.TrustWipes = true },
	func(r *Request) { r.ReuseFirst = true },
	func(r *Request) { r.NeedsIPv4 = true },
	func(r *Request) { r.NeedsIPv6 = true },
	func(r *Request) { r.Architectures = []string{"amd64"} },
	func(r *Request) { r.HostPrograms = map[string][]string{"amd64": {"runc"}} },
	func(r *Request) { r.Permitted = labels.SelectorFromSet(labels.Set{"zone": "1"}) },
	func(r *Request) { r.Groups[0].Minimum.CPU = resource.MustParse("8200m") },
	func(r *Request) { r.Groups[0].Minimum.Memory = resource.MustParse("32769Mi") },
	func(r *Request) { r.Floating, r.Front = netip.MustParseAddr("10.9.0.1"), []string{r.Groups[0].Name} },
}

func TestTheIndexChangesNoPlacement(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		request := drawRequest(t)
		request.Cluster, request.TenantUID = "shop/web", "present"
		for _, demand := range rapid.SliceOfN(rapid.SampledFrom(demands), 0, 2).Draw(t, "demands") {
			demand(&request)
		}
		for i := range rapid.IntRange(0, 30).Draw(t, "twins") {
			twin := rapid.SampledFrom(request.Hosts).Draw(t, "original").DeepCopy()
			twin.Name = fmt.Sprintf("t%02d", i)
			rapid.SampledFrom(differences).Draw(t, "difference")(twin)
			request.Hosts = append(request.Hosts, twin)
		}
		want, site := Place(request), request.Hosts
		request.Hosts, request.Free = nil, &Free{}
		// The index also meets other versions of each host, and hosts that go again.
		for _, h := range rapid.Permutation(site).Draw(t, "order") {
			earlier := rapid.SampledFrom(site).Draw(t, "earlier").DeepCopy()
			earlier.Name = h.Name
			request.Free.Put(earlier)
			request.Free.Put(h)
		}
		for _, h := range site {
			if slices.ContainsFunc(request.Held, func(a Assignment) bool { return a.Host == h.Name }) {
				request.Hosts = append(request.Hosts, h)
				request.Free.Remove(h.Name)
			}
		}
		if got := Place(request); got.Feasible != want.Feasible || !slices.Equal(got.Assignments, want.Assignments) {
			t.Fatalf("with the index: %+v\nwithout: %+v", got, want)
		}
	})
}

func TestTheIndexForgetsModelsThatHaveGone(t *testing.T) {
	var free Free
	free.Put(host("h0 rack=a"))
	for n := range 5000 {
		free.Put(host(fmt.Sprint("h1 boot=", n)))
	}
	if len(free.models) > 2000 || len(free.traits) > 2000 {
		t.Errorf("two hosts have %d models and %d traits", len(free.models), len(free.traits))
	}
	expect(t, Place(Request{Groups: groups{newSpec("a", 1, 0, selecting("boot=4999")), newSpec("b", 1, 0)}, Free: &free}), true, "a:h1 b:h0")
}
