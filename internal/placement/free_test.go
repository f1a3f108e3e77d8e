package placement

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/muster/muster/api"
)

func TestTheIndexChangesNoPlacement(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		request := drawRequest(t)
		request.NeedsIPv4 = rapid.Bool().Draw(t, "needs IPv4")
		for i := range rapid.IntRange(0, 9).Draw(t, "twins") {
			twin := rapid.SampledFrom(request.Hosts).Draw(t, "original").DeepCopy()
			switch twin.Name = fmt.Sprint("t", i); rapid.IntRange(0, 9).Draw(t, "difference") {
			case 1:
				twin.Status.Facts.CPU = resource.MustParse("512")
			case 2:
				twin.Status.Facts.Memory = resource.MustParse("8Ti")
			case 3:
				twin.Status.Addresses = []string{"fd00::1/64"}
			case 4:
				twin.Status.Facts.Architecture = "riscv64"
			case 5:
				twin.Status.Addresses = []string{"10.9.0.7/24"}
			case 6:
				twin.Status.LastServed = &api.LastServed{Namespace: "another"}
			case 7:
				twin.Spec.Tenant = "another"
			}
			request.Hosts = append(request.Hosts, twin)
		}
		if rapid.Bool().Draw(t, "floats") {
			request.Floating, request.Front = netip.MustParseAddr("10.9.0.1"), []string{request.Groups[0].Name}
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
