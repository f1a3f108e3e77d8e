package check

import (
	"iter"
	"net/netip"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// damaged holds records that a real store would refuse. It has no index of claims, and asking for one panics.
type damaged struct {
	store.View
	allocations []store.Object
	nodes       []protocol.NodeReport
}

func (d damaged) Revision() uint64 { return 7 }

func (d damaged) Scan(kind *store.Kind, _, _ string) iter.Seq[store.Object] {
	if kind != record.Allocations.Kind {
		return slices.Values([]store.Object{})
	}
	return slices.Values(d.allocations)
}

func (d damaged) Get(*store.Kind, string) store.Object {
	return &record.Observation{Report: protocol.ClusterReport{Nodes: d.nodes}}
}

func one(text string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(text)} }

func cluster(name, pods, services string, claims ...record.Claim) store.Object {
	ranges := func(text string) []record.Range {
		return []record.Range{{Prefix: one(text)[0], Private: text == "10.244.0.0/16" || text == "10.96.0.0/16"}}
	}
	return &record.Allocation{ObjectMeta: metav1.ObjectMeta{Name: name}, Cluster: "default/" + name, Pods: ranges(pods), Services: ranges(services), Claims: claims}
}

func claimOn(host, block string) record.Claim { return record.Claim{Host: host, PodCIDRs: one(block)} }

func serving(allocation store.Object, addresses ...string) store.Object {
	next := allocation.(*record.Allocation).Edit()
	for i, address := range addresses {
		next.Addresses.Held = append(next.Addresses.Held, record.ServiceAddress{Address: netip.MustParseAddr(address), Service: "web/" + string(rune('a'+i))})
	}
	return next
}

func TestCheck(t *testing.T) {
	const services = "10.96.0.0/16"
	shop := cluster("shop", "10.1.0.0/16", services, claimOn("h1", "10.1.0.0/24"))
	for name, c := range map[string]struct {
		allocations []store.Object
		nodes       []protocol.NodeReport
		want        []string
	}{
		"shared defaults": {allocations: []store.Object{
			cluster("a", "10.244.0.0/16", services, claimOn("h1", "10.244.0.0/24")), cluster("b", "10.244.0.0/16", services, claimOn("h2", "10.244.0.0/24")),
		}},
		"Services in their own pod range": {allocations: []store.Object{cluster("a", "10.1.0.0/16", "10.1.0.0/20", claimOn("h1", "10.1.16.0/24"))}},
		"a host twice": {
			allocations: []store.Object{shop, cluster("b", "10.2.0.0/16", services, claimOn("h1", "10.2.0.0/24"))},
			want:        []string{"host h1 is held by cluster default/shop and by cluster default/b"},
		},
		"a range in another, past a third": {
			allocations: []store.Object{cluster("a", "10.0.0.0/8", "10.0.0.0/20"), shop},
			want:        []string{"range 10.0.0.0/8 of cluster default/a overlaps range 10.1.0.0/16 of cluster default/shop"},
		},
		"a host's address in a range": {
			allocations: []store.Object{shop, cluster("b", "10.2.0.0/16", services, record.Claim{Host: "h2", Addresses: one("10.1.9.9/8")})},
			want:        []string{"range 10.1.0.0/16 of cluster default/shop overlaps address 10.1.9.9/32 of host h2"},
		},
		"a Service's address twice in one cluster": {
			allocations: []store.Object{serving(shop, "192.0.2.1", "192.0.2.1")},
			want:        []string{"address 192.0.2.1/32 of Service web/a in cluster default/shop overlaps address 192.0.2.1/32 of Service web/b in cluster default/shop"},
		},
		"a Service's address in a range": {
			allocations: []store.Object{shop, serving(cluster("b", "10.2.0.0/16", services), "10.1.9.9")},
			want:        []string{"range 10.1.0.0/16 of cluster default/shop overlaps address 10.1.9.9/32 of Service web/a in cluster default/b"},
		},
		"a block twice": {
			allocations: []store.Object{cluster("a", "fd00::/56", services, claimOn("h1", "fd00::/64"), claimOn("h2", "fd00::/64"))},
			want:        []string{"cluster default/a: block fd00::/64 of host h1 overlaps block fd00::/64 of host h2"},
		},
		"a block outside": {
			allocations: []store.Object{cluster("a", "10.2.0.0/16", services, claimOn("h1", "10.2.0.0/15"))},
			want:        []string{"cluster default/a: block 10.2.0.0/15 of host h1 is outside the pod ranges [10.2.0.0/16]"},
		},
		"a block in the Service range": {
			allocations: []store.Object{cluster("a", "10.1.0.0/16", "10.1.0.0/20", claimOn("h1", "10.1.3.0/24"))},
			want:        []string{"cluster default/a: range 10.1.0.0/20 of its Services overlaps block 10.1.3.0/24 of host h1"},
		},
		"Nodes with other blocks": {
			allocations: []store.Object{shop},
			nodes:       []protocol.NodeReport{{Name: "h1", PodCIDRs: one("10.1.5.0/24")}, {Name: "x", PodCIDRs: one("10.1.0.0/25")}},
			want: []string{
				`cluster default/shop: Node "h1" carries 10.1.5.0/24 but was given [10.1.0.0/24]`,
				`cluster default/shop: block 10.1.0.0/24 of host h1 overlaps block 10.1.0.0/25 of Node "x"`,
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			result := Store(damaged{allocations: c.allocations, nodes: c.nodes})
			if !slices.Equal(result.Conflicts, c.want) || result.Allocations != len(c.allocations) || result.Revision != 7 {
				t.Errorf("got %+v, want the conflicts %q", result, c.want)
			}
		})
	}
}
