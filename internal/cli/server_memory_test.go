package cli

import "testing"

func TestMemoryIsGivenBackOnceAfterABurst(t *testing.T) {
	const live, busy, quiet = 200 << 20, 80 << 20, 1 << 20
	var c collector
	for second, step := range []struct {
		allocated uint64
		percent   int
		release   bool
	}{
		{busy, 100, false}, {quiet, 100, false}, {busy, 100, false}, {quiet, 100, false}, {quiet, 100, false}, {quiet, 100, false}, {quiet, 100, false},
		{quiet, restingPercent, true}, {quiet, restingPercent, false},
		// This burst is too small to be worth a collection.
		{busy, 100, false}, {quiet, 100, false}, {quiet, 100, false}, {quiet, 100, false}, {quiet, 100, false}, {quiet, restingPercent, false},
	} {
		if percent, release := c.next(live, step.allocated); percent != step.percent || release != step.release {
			t.Errorf("second %d gives GOGC=%d and release=%t", second, percent, release)
		}
	}
}
