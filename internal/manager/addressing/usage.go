package addressing

import (
	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/ipam"
	"github.com/muster/muster/internal/manager/store"
)

// Usage counts, for each family of a Pool, the ranges that clusters hold in it, cut or pinned, and the cuts that are left.
func Usage(view store.View, pool ipam.Pool) []api.PoolUsage {
	held := HeldIn(view, pool.Offered)
	var usage []api.PoolUsage
	for _, family := range ipam.Families {
		if !pool.Has(family) {
			continue
		}
		var used int64
		cuts := pool.Cuts(family)
		for _, h := range held {
			if ipam.FamilyOf(h.Prefix.Addr()) == family {
				used++
				cuts.OccupyPrefix(h.Prefix)
			}
		}
		for _, within := range pool.Offered.Ranges() {
			for _, sort := range machines(view) {
				for address := range sort.addresses(within) {
					cuts.Occupy(address)
				}
			}
		}
		usage = append(usage, api.PoolUsage{Family: string(family), Used: used, Free: cuts.Count().String()})
	}
	return usage
}
