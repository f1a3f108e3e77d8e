package podnet

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

// oneOf returns a dual-stack host of a cluster whose other nodes are all in another segment.
func oneOf(t testing.TB, nodes int) *machine {
	h := newRouter(t).host(1, families...)
	plan(families, h)
	h.plan.Network.PodCIDRs = prefixes("10.244.0.0/14", "fd44::/48")
	for i := 1; i < nodes; i++ {
		h.plan.Peers = append(h.plan.Peers, protocol.Peer{
			Name:      fmt.Sprint("far", i),
			Addresses: prefixes(fmt.Sprintf("10.78.%d.%d/16", i/256, i%256), fmt.Sprintf("fd78::%x/64", i)),
			PodCIDRs:  prefixes(fmt.Sprintf("10.%d.%d.0/24", 244+i/256, i%256), fmt.Sprintf("fd44:0:0:%x::/64", i)),
		})
	}
	h.apply()
	return h
}

func TestTheLargestCluster(t *testing.T) {
	t.Parallel()
	h := oneOf(t, api.MaxClusterHosts)
	if got, want := strings.Count(h.Sh("ip route show table all dev muster-vxlan proto 109"), "\n"), 4*(api.MaxClusterHosts-1); got != want {
		t.Errorf("%d routes lead into the tunnel, want %d", got, want)
	}
	h.Must(h.dirs.remove)
}

func BenchmarkApplyWithNothingAmiss(b *testing.B) {
	for _, nodes := range []int{5, api.MaxClusterHosts} {
		b.Run(fmt.Sprint(nodes, " nodes"), func(b *testing.B) {
			h := oneOf(b, nodes)
			for b.Loop() {
				h.apply()
			}
		})
	}
}
