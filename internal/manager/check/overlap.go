package check

import (
	"cmp"
	"fmt"
	"iter"
	"net/netip"
	"slices"
)

// holding is a prefix and who has it. Holdings of one owner may overlap.
type holding struct {
	prefix   netip.Prefix
	owner    string
	what, of string
}

func (h holding) String() string { return fmt.Sprintf("%s %s of %s", h.what, h.prefix, h.of) }

// overlaps sorts the holdings, and pairs each with the innermost one of another owner that contains it.
// Prefixes nest or are disjoint, so that misses no holding that is overlapped from outside, and stays linear in their number.
func overlaps(holdings []holding) iter.Seq2[holding, holding] {
	slices.SortStableFunc(holdings, func(a, b holding) int {
		return cmp.Or(a.prefix.Addr().Compare(b.prefix.Addr()), cmp.Compare(a.prefix.Bits(), b.prefix.Bits()))
	})
	return func(yield func(holding, holding) bool) {
		var around []holding
		for _, next := range holdings {
			for len(around) > 0 && !contains(around[len(around)-1].prefix, next.prefix) {
				around = around[:len(around)-1]
			}
			for _, outer := range slices.Backward(around) {
				if outer.owner != next.owner {
					if !yield(outer, next) {
						return
					}
					break
				}
			}
			around = append(around, next)
		}
	}
}

func contains(outer, inner netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}
