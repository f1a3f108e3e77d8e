package host

import (
	"reflect"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// noticeVolumes queues the hosts of whose volumes a steward has said something new.
func noticeVolumes(c controller.Change[*record.Observation]) {
	allocation := record.Allocations.Get(c.View, c.Key)
	if allocation == nil {
		return
	}
	word := func(seen *record.Observation, claim string) *protocol.TiedVolumes {
		switch {
		case seen == nil:
			return &protocol.TiedVolumes{}
		case seen.Report.Volumes == nil:
			return nil
		}
		return new(seen.Report.Volumes.Hosts[claim])
	}
	for _, held := range allocation.Claims {
		if !reflect.DeepEqual(word(c.Before, held.UID), word(c.After, held.UID)) {
			c.Add(held.Host)
		}
	}
}

// describeVolumes says what a host holds, and what that keeps it from.
func describeVolumes(view store.View, host *api.Host, allocation *record.Allocation, claim record.Claim, report *protocol.Report) {
	status := &host.Status
	if status.Volumes = record.VolumesOf(view, allocation, claim); report != nil && report.Claim == claim.UID && report.Directories != nil {
		status.Volumes.Directories = *report.Directories
	}
	switch {
	case claim.IsLeaving():
		status.Claim.Departure = api.DepartureDraining
	case !claim.IsKept():
	case !claim.IsReplaced():
		status.Claim.Departure = api.DepartureSurplus
	case claim.Replacement() == lifecycle.Asked && record.IsConnected(host):
		status.Claim.Departure = api.DepartureReplaced
	default:
		status.Claim.Departure = api.DepartureCovered
	}
}
