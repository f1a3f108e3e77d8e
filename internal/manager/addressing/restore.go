package addressing

import (
	"iter"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/muster/muster/internal/ipam"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// reported is what hosts use that a restored store may have as free.
func reported(view store.View) ipam.Holdings {
	var builder netipx.IPSetBuilder
	for _, prefix := range record.ReportedRanges(view) {
		builder.AddPrefix(prefix)
	}
	set, _ := builder.IPSet()
	ranges := set.Ranges()
	return func(within netipx.IPRange) iter.Seq[netipx.IPRange] {
		return slices.Values(slices.DeleteFunc(slices.Clone(ranges), func(r netipx.IPRange) bool { return !r.Overlaps(within) }))
	}
}

// checkUnverified refuses a new cluster any site-wide range that a cluster from after the site's backup may be using.
func (r *request) checkUnverified() {
	wanted := r.draft.SiteWide()
	if unheard := record.Unheard(r.view); len(unheard) > 0 && len(wanted) > 0 {
		r.refuse("the site was restored from a backup, and hosts that have not reported since (%d) may be using any free address. "+
			"An administrator can see them with `muster restore review`", len(unheard))
		return
	}
	inUse := record.ReportedRanges(r.view)
	for _, prefix := range wanted {
		if slices.ContainsFunc(inUse, func(used netip.Prefix) bool { return used.Overlaps(prefix) }) {
			r.refuse("%s is in use by a cluster that is newer than the backup that the site was restored from. Pin another, or leave that out", prefix)
		}
	}
}
