package checker

import (
	"regexp"
	"time"
)

// stamps are the times at which a record says that something happened.
var stamps = regexp.MustCompile(`"(?:creationTimestamp|deletionTimestamp|lastTransitionTime|lastTimestamp|since|deadSince)":"([^"]+)"`)

// checkTimes finds what a manager decided by a clock that had jumped. The shortest jump is longer than the margin.
func (c *Checker) checkTimes(by offer, w write) {
	const margin = 5 * time.Minute
	// A whole site, and the checker with it, may have been ahead.
	if now := by.at.Round(0); now.After(c.latest) {
		c.latest = now
	}
	for _, stamp := range stamps.FindAllSubmatch(w.body, -1) {
		at, err := time.Parse(time.RFC3339, string(stamp[1]))
		if err == nil && !at.IsZero() && (at.After(c.latest.Add(margin)) || at.Before(c.began.Add(-margin))) {
			c.breach(4, "%s wrote %s by a clock that showed %s", by.manager, w.path, stamp[1])
		}
	}
}
