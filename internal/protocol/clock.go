package protocol

import (
	"fmt"
	"time"
)

// ClockProblem describes a host's clock that is more than a minute ahead of the manager's or behind it, or returns "".
func ClockProblem(ahead time.Duration) string {
	if ahead.Abs() <= time.Minute {
		return ""
	}
	direction := "ahead of"
	if ahead < 0 {
		direction = "behind"
	}
	return fmt.Sprintf("the host's clock is about %d minutes %s the manager's", ahead.Abs().Round(time.Minute)/time.Minute, direction)
}
