package addressing

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/record/recordtest"
	"github.com/muster/muster/internal/manager/store"
)

var errUndo = errors.New("undo")

// measure times Assign in a transaction of the site's store, and undoes it. prepare, if set, runs before each call and is timed with it.
func measure(b *testing.B, s *site, prepare func(*store.Tx) error, name string, claims ...record.Claim) {
	err := s.Update(b.Context(), func(tx *store.Tx) error {
		cluster, allocation := joined(tx, name, unpinned, claims...)
		for b.Loop() {
			if prepare != nil {
				if err := prepare(tx); err != nil {
					return err
				}
			}
			if err := Assign(tx, cluster, allocation.Edit()); err != nil {
				return err
			}
		}
		return errUndo
	})
	if !errors.Is(err, errUndo) {
		b.Fatal(err)
	}
}

func nodes(cluster string, count int) []record.Claim {
	claims := make([]record.Claim, count)
	for i := range claims {
		claims[i] = node(fmt.Sprintf("%s-%04d", cluster, i), "2001:db8::1/64")
	}
	return claims
}

// cursorAtTheEnd makes the next search go round, and pass every cut in use.
func cursorAtTheEnd(tx *store.Tx) error {
	return record.Cursors.Put(tx, &record.Cursor{ObjectMeta: metav1.ObjectMeta{Name: string(api.UsePods)}, Last: prefixes("fd00:ffff:ffff::/48")})
}

func ipv6Site(b *testing.B) *site {
	s := newSite(b)
	s.pool("pods", api.PoolSpec{Use: api.UsePods, Ranges: []string{"fd00::/16"}, MaskSize: api.MaskSize{IPv6: 48}})
	return s
}

// BenchmarkAssign fills a store with clusters of 1,000 nodes, and needs 2 GiB for the last size.
func BenchmarkAssign(b *testing.B) {
	s, clusters := ipv6Site(b), 0
	// Every other block of the first cluster is free, and its next search goes round.
	fragment := func(tx *store.Tx) error {
		allocation := record.Allocations.Get(tx, "c0").Edit()
		for i := range allocation.Claims {
			allocation.Claims[i].PodCIDRs = prefixes(fmt.Sprintf("fd00:0:0:%x::/64", 2*i))
		}
		allocation.LastBlocks = []netip.Prefix{netip.MustParsePrefix("fd00:0:0:ffff::/64")}
		return recordtest.PutAllocation(tx, allocation)
	}
	for _, blocks := range []int{1_000, 10_000, 100_000, 1_000_000} {
		for ; clusters*api.MaxClusterHosts < blocks; clusters++ {
			name := fmt.Sprint("c", clusters)
			if err := s.join(name, unpinned, nodes(name, api.MaxClusterHosts)...); err != nil {
				b.Fatal(err)
			}
		}
		s.write(fragment)
		b.Run(fmt.Sprint("node/", blocks), func(b *testing.B) { measure(b, s, nil, "c0", nodes("new", 1)...) })
		b.Run(fmt.Sprint("cluster/", blocks), func(b *testing.B) { measure(b, s, nil, "new", nodes("new", 10)...) })
		b.Run(fmt.Sprint("cluster-wrapped/", blocks), func(b *testing.B) { measure(b, s, cursorAtTheEnd, "new", nodes("new", 10)...) })
	}
}

// BenchmarkAssignAmongHosts has 1,000 clusters of 10, and all their Hosts inside the Pool's first cut.
func BenchmarkAssignAmongHosts(b *testing.B) {
	s := ipv6Site(b)
	for i := range 10_000 {
		s.host(fmt.Sprint("h", i), fmt.Sprintf("fd00::%x/64", i+1))
	}
	for claims := range slices.Chunk(nodes("h", 10_000), 10) {
		if err := s.join(claims[0].Host, unpinned, claims...); err != nil {
			b.Fatal(err)
		}
	}
	b.Run("cluster", func(b *testing.B) { measure(b, s, nil, "new", nodes("new", 10)...) })
	b.Run("cluster-wrapped", func(b *testing.B) { measure(b, s, cursorAtTheEnd, "new", nodes("new", 10)...) })
}
