package steward

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/agent/writes"
)

// findings are what one pass has come across.
type findings struct {
	// unsettled is set if there was anything to do.
	unsettled bool
	// failures keep the steward from its work. breakages keep the cluster from working.
	failures, breakages []error
}

// acted notes that something was to be done, and how that went.
func (f *findings) acted(err error) {
	f.unsettled = true
	f.failures = withFailure(f.failures, err)
}

// failed notes an error, if there is one.
func (f *findings) failed(err error) {
	if err != nil {
		f.acted(err)
	}
}

func (f *findings) breakage(err error) { f.breakages = withFailure(f.breakages, err) }

// mostNamed failures fit into a condition. No more than mostCounted are kept.
const mostNamed, mostCounted = 3, 100

func withFailure(all []error, err error) []error {
	if writes.Failure(err) == nil || len(all) >= mostCounted || slices.ContainsFunc(all, func(other error) bool { return other.Error() == err.Error() }) {
		return all
	}
	return append(all, err)
}

// lasting is trouble that is told only once it has gone on for a while.
type lasting struct{ since time.Time }

// hasLasted notes whether there is trouble now.
func (l *lasting) hasLasted(troubled bool, long time.Duration) bool {
	if !troubled {
		l.since = time.Time{}
	} else if l.since.IsZero() {
		l.since = time.Now()
	}
	return troubled && time.Since(l.since) >= long
}

// tell joins as many errors as a manager takes whole.
func (l *lasting) tell(all []error, patience time.Duration) string {
	if !l.hasLasted(len(all) > 0, patience) {
		return ""
	}
	const room = 950
	told, size := []string{all[0].Error()}, len(all[0].Error())
	for _, err := range all[1:min(len(all), mostNamed)] {
		if size += len(err.Error()) + len(". Also, "); size <= room {
			told = append(told, err.Error())
		}
	}
	if more := len(all) - len(told); more > 0 {
		return fmt.Sprintf("%s. %d more will be named after that", strings.Join(told, ". Also, "), more)
	}
	return strings.Join(told, ". Also, ")
}
