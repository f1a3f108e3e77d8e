package admission

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/departure"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

// isDeletion is true also for the write that only marks a Cluster as deleted.
func isDeletion(after *api.Cluster) bool { return after == nil || after.DeletionTimestamp != nil }

// CheckVolumes refuses the deletion of a cluster that holds data. erase is the request's api.EraseVolumesParameter.
func CheckVolumes(view store.View, erase string, before, after *api.Cluster) error {
	if before == nil {
		return nil
	}
	clusters := api.GroupVersion.WithResource("clusters").GroupResource()
	if err := record.AwaitsFormat(view, 2); err != nil && erase != "" {
		return forbidden(clusters, before.Name, "an order to erase volumes cannot be stored: %v", err)
	}
	allocation := record.AllocationFor(view, before)
	if allocation == nil || before.DeletionTimestamp != nil || !isDeletion(after) {
		return nil
	}
	holders := departure.Holders(view, allocation, slices.DeleteFunc(slices.Clone(allocation.Claims), func(c record.Claim) bool {
		return c.IsWiping() || covers(erase, c)
	}))
	if len(holders) > 0 {
		return forbidden(clusters, before.Name, "%s: %s", api.ReasonHoldsData,
			departure.Explain(view, allocation, holders, "muster delete cluster "+before.Name+" -n "+before.Namespace+" --erase-volumes"))
	}
	return nil
}

func covers(erase string, claim record.Claim) bool {
	return erase == api.EraseAllGroups || erase == claim.Group || names(erase, claim)
}

func names(erase string, claim record.Claim) bool {
	return slices.Contains(strings.Split(erase, ","), api.EraseOnly(claim.Host))
}

// leaving returns the hosts that a write to a Cluster sends away. A kept host that is silent, or has a successor, stays as it is
// whatever the spec says, and so counts only if the order names it.
func leaving(view store.View, allocation *record.Allocation, erase string, after *api.Cluster) []record.Claim {
	if isDeletion(after) {
		return allocation.Claims
	}
	foreseen := departure.Names(departure.Foresee(view, after, allocation))
	return slices.DeleteFunc(slices.Clone(allocation.Claims), func(c record.Claim) bool {
		if c.IsKept() && !departure.Contends(view, c) {
			return !names(erase, c)
		}
		_, goes := slices.BinarySearch(foreseen, c.Host)
		return !goes
	})
}

// AdmitVolumes is CheckVolumes, and puts the request's order on just the hosts that the write sends away.
// An earlier order lapses for a host that the spec has a place for again, so no later change inherits it.
func AdmitVolumes(tx *store.Tx, erase string, before, after *api.Cluster) error {
	if err := CheckVolumes(tx, erase, before, after); err != nil || before == nil {
		return err
	}
	allocation := record.AllocationFor(tx, before)
	if allocation == nil || erase == "" && !slices.ContainsFunc(allocation.Claims, func(c record.Claim) bool { return c.EraseVolumes }) {
		return nil
	}
	gone := departure.Names(leaving(tx, allocation, erase, after))
	var givenUp []record.Claim
	err := record.ReviseEraseOrders(tx, allocation, func(claim record.Claim) bool {
		_, goes := slices.BinarySearch(gone, claim.Host)
		switch {
		case goes && covers(erase, claim):
			if !claim.EraseVolumes && record.VolumesOf(tx, allocation, claim).Any() {
				givenUp = append(givenUp, claim)
			}
			return true
		case !goes && departure.Contends(tx, claim) && !claim.IsReplaced():
			return false
		}
		return claim.EraseVolumes
	})
	if err != nil || len(givenUp) == 0 {
		return err
	}
	return record.AddEvent(tx, "Cluster", before, departure.GivenUp(tx, allocation, givenUp))
}

// VolumeWarnings say, before a change to a Cluster is made, which hosts it sends away and what they hold.
func VolumeWarnings(view store.View, erase string, before, after *api.Cluster) (warnings []string) {
	allocation := record.AllocationFor(view, before)
	if allocation == nil || before.DeletionTimestamp != nil || !isDeletion(after) && after.Generation == before.Generation && erase == "" {
		return nil
	}
	var empty, erased, kept []record.Claim
	for _, claim := range leaving(view, allocation, erase, after) {
		switch {
		case claim.IsWiping():
		case !record.VolumesOf(view, allocation, claim).Any():
			empty = append(empty, claim)
		case claim.EraseVolumes || covers(erase, claim) || cmp.Or(after, before).InEffect().Wipe.Volumes == api.VolumesErase:
			erased = append(erased, claim)
		default:
			kept = append(kept, claim)
		}
	}
	about := fmt.Sprintf("cluster %q ", before.Name)
	if len(empty) > 0 && !isDeletion(after) {
		warnings = append(warnings, about+"gives up hosts that hold no data, and they are wiped: "+text.List(departure.Names(empty)))
	}
	if len(erased) > 0 {
		warnings = append(warnings, about+"gives up hosts, and their data is erased: "+departure.Holdings(view, allocation, erased))
	}
	if len(kept) > 0 && !isDeletion(after) {
		warnings = append(warnings, about+"cannot give up all that it should: "+departure.Explain(view, allocation, kept, departure.EraseCommand(kept)))
	}
	return warnings
}
