package addressing

import (
	"fmt"
	"math/big"
	"net/netip"
	"slices"

	"go4.org/netipx"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/ipam"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// cut returns the next free cut of the Pools, which form one ring in address order. avoid is the cluster's other range.
// Without one it notes why, and returns the invalid Prefix.
func (r *request) cut(p purpose, family ipam.Family, pools []ipam.Pool, avoid netip.Prefix) netip.Prefix {
	pools = poolsFor(pools, p.use, family)
	if p.use == api.UsePods {
		if pools = r.roomyPools(pools, family); len(pools) == 0 {
			return netip.Prefix{}
		}
	}
	cursor := r.cursor(p.use)
	last := family.Pick(cursor.Last)
	var candidates []netip.Prefix
	for _, pool := range pools {
		cuts := pool.Cuts(family)
		cuts.OccupyPrefix(avoid)
		if next, found := cuts.Next(last, holdings(r.view)...); found {
			candidates = append(candidates, next)
		}
	}
	if len(candidates) == 0 {
		r.refuse("no %s %s is free in Pool %s%s. %s", family, p.noun, poolNames(pools), r.awaitedWipes(pools, family),
			r.advice("Add a range to the Pool, delete a cluster, or pin "+p.field, "Delete a cluster, or have an administrator add a range to the Pool"))
		return netip.Prefix{}
	}
	slices.SortFunc(candidates, netip.Prefix.Compare)
	ahead := slices.IndexFunc(candidates, func(c netip.Prefix) bool { return netipx.PrefixLastIP(last).Less(c.Addr()) })
	next := candidates[max(ahead, 0)]
	cursor.Last = advance(cursor.Last, next)
	return next
}

// roomyPools returns the Pools whose cuts have a block for each of the cluster's nodes, and notes it if none has.
func (r *request) roomyPools(pools []ipam.Pool, family ipam.Family) []ipam.Pool {
	nodes, bits := max(len(r.nodesWithoutBlocks()), 1), family.Bits(r.network.NodeMask())
	roomy := slices.DeleteFunc(slices.Clone(pools), func(pool ipam.Pool) bool {
		spare := bits - family.Bits(pool.CutSize)
		return spare < 0 || new(big.Int).Lsh(big.NewInt(1), uint(spare)).Cmp(big.NewInt(int64(nodes))) < 0
	})
	if len(roomy) == 0 {
		r.refuse("the %s cuts of Pool %s are too small for %d node blocks of /%d. %s", family, poolNames(pools), nodes, bits, r.advice(
			"Lower the Pool's maskSize, raise spec.network.nodeMaskSize, or pin "+forPods.field,
			"Raise spec.network.nodeMaskSize, or have an administrator lower the Pool's maskSize"))
	}
	return roomy
}

// cursor returns the request's own copy of a use's cursor, which Assign stores if all goes well.
func (r *request) cursor(use api.PoolUse) *record.Cursor {
	if i := slices.IndexFunc(r.moved, func(c *record.Cursor) bool { return c.Name == string(use) }); i >= 0 {
		return r.moved[i]
	}
	cursor := &record.Cursor{ObjectMeta: metav1.ObjectMeta{Name: string(use)}}
	if stored := record.Cursors.Get(r.view, string(use)); stored != nil {
		cursor.Last = stored.Last
	}
	r.moved = append(r.moved, cursor)
	return cursor
}

// awaitedWipes tells of the cuts that only deleted clusters hold, since those are the ones that an operator can free.
func (r *request) awaitedWipes(pools []ipam.Pool, family ipam.Family) string {
	var awaited []record.HeldRange
	for _, pool := range pools {
		for _, held := range HeldIn(r.view, pool.Offered) {
			cluster := record.ClusterOf(r.view, held.Allocation)
			if ipam.FamilyOf(held.Prefix.Addr()) == family && (cluster == nil || cluster.DeletionTimestamp != nil) {
				awaited = append(awaited, held)
			}
		}
	}
	if len(awaited) == 0 {
		return ""
	}
	return ", which waits for " + Holders(r.view, awaited, r.cluster.Namespace)
}

// HeldIn returns, in address order, the site-wide ranges that overlap a set.
func HeldIn(view store.View, set *netipx.IPSet) []record.HeldRange {
	var held []record.HeldRange
	for _, within := range set.Ranges() {
		held = append(held, record.HeldRanges(view, within)...)
	}
	return slices.Compact(held)
}

func poolNames(pools []ipam.Pool) string {
	names := make([]string, len(pools))
	for i, pool := range pools {
		names[i] = fmt.Sprintf("%q", pool.Name)
	}
	return text.List(names)
}
