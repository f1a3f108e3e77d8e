package forward

import (
	"net/netip"
	"testing"
)

func TestABackendThatGoesMovesOnlyItsOwnClients(t *testing.T) {
	var backends []netip.AddrPort
	for i := range byte(5) {
		backends = append(backends, netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 244, i, 2}), 80))
	}
	before, after, shares := buckets(backends), buckets(backends[1:]), map[netip.AddrPort]int{}
	for i, backend := range before {
		if shares[backend]++; backend != backends[0] && after[i] != backend {
			t.Fatalf("bucket %d moves from %s to %s", i, backend, after[i])
		}
	}
	for _, backend := range backends {
		if shares[backend] < len(before)/8 {
			t.Errorf("the shares are %v", shares)
		}
	}
}
