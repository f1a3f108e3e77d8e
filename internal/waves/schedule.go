package waves

import (
	"slices"
	"time"
)

// Starts returns the earliest time at which each cluster that has a Change can be given it: if the rollout is not held up,
// and no cluster takes any time. That leaves the soaks and the windows.
func Starts(f *Fleet, now time.Time) map[*Cluster]time.Time {
	starts, begin := map[*Cluster]time.Time{}, now
	for index := min(f.Passed, len(f.Waves)-1); index < len(f.Waves); index++ {
		end, soaks := begin, false
		for _, c := range f.Clusters {
			if _, known := starts[c]; known || c.Wave > index && !f.Undo {
				continue
			}
			awaited := !slices.Contains(f.Skipped, c.Key)
			if soaks = soaks || awaited && c.Wave == index; c.Change == None {
				continue
			}
			if starts[c] = begin; f.waitsForWindow(c, begin) {
				starts[c] = Opening(c.Maintenance, begin)
			}
			if awaited && starts[c].After(end) {
				end = starts[c]
			}
		}
		if index == f.Passed && !f.HealthySince.IsZero() {
			end = f.HealthySince
		}
		if soaks {
			end = end.Add(f.Waves[index].Soak.Duration)
		}
		if end.After(begin) {
			begin = end
		}
	}
	return starts
}
