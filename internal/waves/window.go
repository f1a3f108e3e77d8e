package waves

import (
	"time"

	"github.com/muster/muster/api"
)

const day = 24 * time.Hour

// IsOpen reports whether a disruptive step may begin.
//
// A window follows the clocks of its time zone. So an hour that they skip is not in it, and one that they repeat is in it twice.
func IsOpen(m api.Maintenance, at time.Time) bool {
	return m.Window == nil || m.OpenUntil != nil && at.Before(m.OpenUntil.Time) || isWithin(m.Window, at)
}

func isWithin(w *api.Window, at time.Time) bool {
	local, clock := clockAt(w, at)
	from, to := w.Hours()
	if from < to {
		return w.OpensOn(local.Weekday()) && from <= clock && clock < to
	}
	return w.OpensOn(local.Weekday()) && from <= clock || w.OpensOn((local.Weekday()+6)%7) && clock < to
}

// clockAt returns a time in the window's zone, and what the clocks show there.
func clockAt(w *api.Window, at time.Time) (time.Time, time.Duration) {
	zone, _ := w.Location()
	local := at.In(zone)
	hour, minute, second := local.Clock()
	return local, time.Duration((hour*60+minute)*60+second)*time.Second + time.Duration(local.Nanosecond())
}

// Opening returns the first time from after on at which IsOpen is true, in the window's zone.
func Opening(m api.Maintenance, after time.Time) time.Time {
	// A week of daylight saving can swallow a short window, but not two.
	for limit := after.Add(22 * day); !IsOpen(m, after) && after.Before(limit); {
		local, clock := clockAt(m.Window, after)
		from, _ := m.Window.Hours()
		after = local.Add(day - (clock-from+day)%day)
		// On the last day of a leap year, a zone's rule can give an end that has passed.
		if _, shift := local.ZoneBounds(); shift.After(local) && shift.Before(after) {
			after = shift
		}
	}
	return after
}

// Stamp writes a time as messages have it.
func Stamp(at time.Time) string { return at.Format("Mon 2006-01-02 15:04 MST") }
