package cli

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// leastGarbage is how much a manager may allocate between two collections, however small its site.
	leastGarbage = 96 << 20
	// busyAbove is the bytes allocated in a second above which a manager counts as busy, and quietFor the seconds that end that.
	busyAbove = 16 << 20
	quietFor  = 5
	// restingPercent is the GOGC of a manager that is not busy. It allocates so little that collecting sooner costs nothing.
	restingPercent = 30
)

// collector fits Go's garbage collector to a manager, whose heap is mostly records that stay, and whose work comes in bursts.
type collector struct {
	quiet int
	// burst counts the bytes that were allocated while busy, since memory was last given back.
	burst uint64
}

// next takes one second's figures. It returns the GOGC to run with, and whether to give free memory back to the kernel now.
func (c *collector) next(live, allocated uint64) (percent int, release bool) {
	if c.quiet++; allocated > busyAbove {
		c.quiet, c.burst = 0, c.burst+allocated
	}
	if c.quiet < quietFor {
		return int(min(400, max(100, 100*leastGarbage/max(live, 1)))), false
	}
	// That costs a collection, which a burst must have been worth.
	if release = c.burst > max(live/4, leastGarbage); release {
		c.burst = 0
	}
	return restingPercent, release
}

// tuneCollector runs until ctx ends, unless the operator has set GOGC.
func tuneCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	var c collector
	var before uint64
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	set := 0
	wait.Until(func() {
		metrics.Read(samples)
		percent, release := c.next(samples[0].Value.Uint64(), samples[1].Value.Uint64()-before)
		// Setting it stops the world.
		if before = samples[1].Value.Uint64(); percent != set {
			set = percent
			debug.SetGCPercent(percent)
		}
		if release {
			debug.FreeOSMemory()
		}
	}, time.Second, ctx.Done())
}
