package ipam

import (
	"slices"

	"go4.org/netipx"

	"github.com/muster/muster/api"
)

// Pool is an api.Pool with its ranges read.
type Pool struct {
	Name    string
	Use     api.PoolUse
	CutSize api.MaskSize
	BGP     bool
	// Ranges is all that the Pool names, and Offered is Ranges without Excluded.
	Ranges, Excluded, Offered *netipx.IPSet
}

// ReadPool reads a Pool that has passed validation.
func ReadPool(pool *api.Pool) Pool {
	ranges, excluded := readSet(pool.Spec.Ranges), readSet(pool.Spec.Exclude)
	return Pool{
		Name: pool.Name, Use: pool.Spec.Use, CutSize: pool.Spec.CutSize(), BGP: pool.Spec.Announce == api.AnnounceBGP,
		Ranges: ranges, Excluded: excluded, Offered: Without(ranges, excluded),
	}
}

// Has reports whether the Pool names a range of the family, even one that is excluded altogether.
func (p Pool) Has(family Family) bool { return len(rangesOf(p.Ranges, family)) > 0 }

// Cuts returns all that the Pool could give in a family if nothing were held.
func (p Pool) Cuts(family Family) *Blocks {
	return NewBlocks(family.Bits(p.CutSize), rangesOf(p.Offered, family)...)
}

// Without returns the addresses of set that are not in removed.
func Without(set, removed *netipx.IPSet) *netipx.IPSet {
	var builder netipx.IPSetBuilder
	builder.AddSet(set)
	builder.RemoveSet(removed)
	rest, _ := builder.IPSet() // only an invalid range makes it fail, and sets hold none
	return rest
}

func readSet(entries []string) *netipx.IPSet {
	var builder netipx.IPSetBuilder
	for _, entry := range entries {
		if first, last, err := api.ParsePoolRange(entry); err == nil {
			builder.AddRange(netipx.IPRangeFrom(first, last))
		}
	}
	set, _ := builder.IPSet()
	return set
}

func rangesOf(set *netipx.IPSet, family Family) []netipx.IPRange {
	return slices.DeleteFunc(set.Ranges(), func(r netipx.IPRange) bool { return FamilyOf(r.From()) != family })
}

// Format writes a range as a user would: an address, a CIDR, or first-last.
func Format(r netipx.IPRange) string {
	if r.From() == r.To() {
		return r.From().String()
	}
	if prefix, ok := r.Prefix(); ok {
		return prefix.String()
	}
	return r.String()
}
