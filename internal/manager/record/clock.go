package record

import (
	"time"

	"github.com/muster/muster/internal/manager/clock"
	"github.com/muster/muster/internal/manager/store"
)

// LastJoined returns when a manager last started, or came back from an outage or a jump of its clock.
func LastJoined(view store.View, now time.Time) (joined time.Time) {
	for member := range Members.All(view) {
		if at := member.CreationTimestamp.Time; at.After(joined) && !clock.IsAhead(at, now) {
			joined = at
		}
	}
	return joined
}

// Since returns a stored time to count from. For one that a wrong clock has put in the future, that is LastJoined.
func Since(view store.View, stored, now time.Time) time.Time {
	if clock.IsAhead(stored, now) {
		return LastJoined(view, now)
	}
	return stored
}
