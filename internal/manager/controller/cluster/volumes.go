package cluster

import (
	"slices"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/departure"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/rollout"
)

// recountPatience is how long a deletion waits for a steward's last look. After that the API counts as away.
const recountPatience = 30 * time.Second

func (s *survey) volumesAreCurrent() bool {
	return s.reportIsCurrent && s.report.Volumes != nil && s.report.Volumes.Current
}

func (s *survey) observeData(h *rollout.Host, claim record.Claim) {
	if !claim.IsNode() || record.MayErase(s.view, s.allocation, claim) {
		return
	}
	volumes := record.VolumesOf(s.view, s.allocation, claim)
	if volumes.Any() {
		h.Data = volumes.Describe()
	}
	// An agent that answers erases discarded volumes itself, and then says that none is left.
	h.Uncounted = !s.volumesAreCurrent() || h.Connected && volumes.Directories > 0
}

// orderWipe is for a host that may leave. Volumes whose claims were deleted while it was silent are given up already.
func orderWipe(view store.View, next *record.Draft, host string, event lifecycle.Event) error {
	claim := next.ClaimOn(host)
	if volumes := record.VolumesOf(view, next.Allocation, *claim); volumes.Directories > 0 && !volumes.Any() {
		claim.EraseVolumes = true
	}
	return claim.Do(event, time.Now())
}

// holdsData returns a verdict without a reason if none of some hosts has to stay.
func (s *survey) holdsData(claims []record.Claim) verdict {
	holders := departure.Holders(s.view, s.allocation, claims)
	if len(holders) == 0 {
		return verdict{}
	}
	return verdict{reason: api.ReasonHoldsData, message: departure.Explain(s.view, s.allocation, holders, departure.EraseCommand(holders))}
}

// keptBack is about the hosts that a change waits for. It waits for no covered one, nor for one of those that is coming back.
func (s *survey) keptBack() verdict {
	return s.holdsData(slices.DeleteFunc(slices.Clone(s.allocation.Claims), func(c record.Claim) bool {
		return !c.IsKept() || c.Replacement() == lifecycle.Died || record.IsCovered(s.view, c)
	}))
}

// awaitRecount has the steward of a deleted cluster look once more, since a volume may have bound after its last report.
// It returns when to stop waiting, which is zero if there is nothing to wait for.
func (s *survey) awaitRecount(next *record.Draft, now time.Time) (until time.Time) {
	atStake := slices.ContainsFunc(next.Claims, func(c record.Claim) bool { return c.IsNode() && !record.MayErase(s.view, next.Allocation, c) })
	switch {
	case !atStake || !s.report.Serving || record.IsUnverified(s.view, next.Steward) || !record.IsConnected(record.Hosts.Get(s.view, next.Steward)):
		return time.Time{}
	case next.Recount.IsZero():
		next.Recount = now
	case s.volumesAreCurrent() || now.Sub(next.Recount) >= recountPatience:
		return time.Time{}
	}
	return next.Recount.Add(recountPatience)
}
