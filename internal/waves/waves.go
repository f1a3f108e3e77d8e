// Package waves decides which of a template's clusters take up its revision next, and when a maintenance window is open.
// It does no I/O. A snapshot goes in, and comes out with its Progress changed.
package waves

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/text"
)

// Progress is what is stored about one revision's rollout. Its JSON is part of the store's format.
type Progress struct {
	// Passed counts the waves that are done and have soaked, and Through names them. It falls only if those waves are changed.
	Passed  int      `json:"passed,omitempty"`
	Through []string `json:"through,omitempty"`
	// HealthySince is when the soak of the next began.
	HealthySince time.Time `json:"healthySince,omitzero"`
	// Done is set once every wave has passed. Clusters that come late still go, but none is watched any more once it has arrived.
	Done bool `json:"done,omitempty"`
	// Halt is the first failure. Only an order or a new revision clears it.
	Halt Halt `json:"halt,omitzero"`
	// Skipped are the clusters that nothing waits for. They still go when they can.
	Skipped []string `json:"skipped,omitempty"`
	// Undo is set for a way back, which knows no waves, soaks or halts, and reaches a cluster whatever its window. Its hosts still keep to that.
	Undo bool `json:"undo,omitempty"`
}

// Halt is a cluster's failure.
type Halt struct {
	Cluster string `json:"cluster"`
	Cause   string `json:"cause"`
}

// Fleet is a snapshot of a template and its clusters.
type Fleet struct {
	Progress
	Template string
	Revision int64
	// Waves are from Complete.
	Waves []api.Wave
	// Clusters are in the order in which they go within their waves.
	Clusters []*Cluster
	// Paused, if not empty, says why no cluster may be changed.
	Paused string
}

// Cluster is one cluster of a Fleet.
type Cluster struct {
	// Key is namespace/name, and Wave an index of the Fleet's.
	Key  string
	Wave int
	// Change is what the cluster has yet to be given.
	Change Change
	// Busy is true while it is taking up what it was given last, of this revision or an earlier one.
	Busy   bool
	Health Health
	// Why is the cause of its Health, or what it is busy with.
	Why         string
	Paused      bool
	Maintenance api.Maintenance
}

// Change is what a revision means for a cluster.
type Change int

// The changes, from the least.
const (
	// None is for a cluster that has the revision.
	None Change = iota
	// Nominal alters nothing that runs, and so takes none of a wave's places.
	Nominal
	// Harmless needs no window.
	Harmless
	Disruptive
)

// Health is how a cluster is.
type Health int

// The states of health.
const (
	Healthy Health = iota
	// Troubled may pass by itself. It starts a soak again, and no other cluster begins meanwhile.
	Troubled
	Failed
)

// Complete adds the wave for the clusters that match no other, and fills in defaults.
func Complete(waves []api.Wave) []api.Wave {
	waves = slices.Clone(waves)
	if len(waves) == 0 || waves[len(waves)-1].Selector != nil {
		waves = append(waves, api.Wave{Name: "(rest)"})
	}
	for i := range waves {
		waves[i].AtOnce = max(waves[i].AtOnce, 1)
	}
	return waves
}

// Outcome is what Next asks of its caller, and has to say.
type Outcome struct {
	// Move are the clusters to be given their Change.
	Move []*Cluster
	// Reason and Message are for the condition RolledOut. Wave is the one under way.
	Reason, Message, Wave string
	// Wake, unless zero, is when time alone may change the outcome.
	Wake time.Time
}

// Next takes the steps that are due.
func Next(f *Fleet, now time.Time) Outcome {
	for i, name := range f.Through {
		if !f.Done && (i >= len(f.Waves) || f.Waves[i].Name != name) {
			f.Passed, f.Through, f.HealthySince = i, f.Through[:i], time.Time{}
			break
		}
	}
	for {
		wave := f.current()
		reached := those(f.Clusters, func(c *Cluster) bool { return c.Wave <= f.Passed || f.Done || f.Undo })
		awaited := those(reached, func(c *Cluster) bool { return !slices.Contains(f.Skipped, c.Key) })
		if failed := those(awaited, func(c *Cluster) bool { return f.isWatched(c) && c.Health == Failed }); len(failed) > 0 && !f.Undo {
			f.Halt = cmp.Or(f.Halt, Halt{failed[0].Key, failed[0].Why})
		}
		troubled := those(awaited, func(c *Cluster) bool { return f.isWatched(c) && c.Health != Healthy })
		unfinished := those(awaited, func(c *Cluster) bool { return c.Change != None || c.Busy })
		if len(unfinished)+len(troubled) > 0 || f.Halt != (Halt{}) {
			f.HealthySince = time.Time{}
		}
		switch {
		case f.Halt != Halt{}:
			return Outcome{Wave: wave.Name, Reason: api.ReasonHalted, Message: fmt.Sprintf(
				"revision %d has halted at cluster %s: %s. Correct the template, or run `muster rollout undo template/%s`. "+
					"Once the cluster is mended, run `muster rollout resume template/%[4]s`; with --skip %[2]s that goes on without it",
				f.Revision, f.Halt.Cluster, strings.TrimSuffix(f.Halt.Cause, "."), f.Template)}
		case f.Paused != "" && (len(unfinished) > 0 || !f.Done):
			return Outcome{Wave: wave.Name, Reason: api.ReasonPaused, Message: f.Paused}
		case len(unfinished)+len(troubled) > 0 || f.Done:
			return f.work(wave, reached, unfinished, troubled, now)
		}
		// A time in the future is from a clock that was wrong.
		if f.HealthySince.IsZero() || f.HealthySince.Sub(now) > time.Minute {
			f.HealthySince = now
		}
		if end := f.HealthySince.Add(wave.Soak.Duration); now.Before(end) && slices.ContainsFunc(awaited, func(c *Cluster) bool { return c.Wave == f.Passed }) {
			out := f.choose(wave, reached, nil, now)
			out.wakeAt(end)
			out.Reason, out.Message = api.ReasonSoaking, fmt.Sprintf("wave %s has revision %d, and must stay healthy until %s", wave.Name, f.Revision, end.UTC().Format(time.RFC3339))
			return out
		}
		f.Passed, f.Through, f.HealthySince = f.Passed+1, append(slices.Clip(f.Through), wave.Name), time.Time{}
		f.Done = f.Undo || f.Passed >= len(f.Waves)
	}
}

// current returns the wave whose limits hold.
func (f *Fleet) current() api.Wave {
	if f.Undo {
		return api.Wave{Name: "(undo)", AtOnce: slices.MaxFunc(f.Waves, func(a, b api.Wave) int { return cmp.Compare(a.AtOnce, b.AtOnce) }).AtOnce}
	}
	return f.Waves[min(f.Passed, len(f.Waves)-1)]
}

// isWatched reports whether a cluster's health is the revision's doing.
func (f *Fleet) isWatched(c *Cluster) bool {
	return c.Change == None && (c.Busy || !f.Done && !f.Undo)
}

// choose gives out the wave's places. A cluster that is still busy with an earlier revision keeps its own, since the change may be what mends it.
func (f *Fleet) choose(wave api.Wave, reached, troubled []*Cluster, now time.Time) Outcome {
	out, free := Outcome{Wave: wave.Name}, int(wave.AtOnce)
	if f.Paused != "" {
		return out
	}
	for _, c := range reached {
		if c.Busy && !slices.Contains(f.Skipped, c.Key) && (!f.Undo || c.Health != Failed) {
			free--
		}
	}
	if len(troubled) > 0 && !f.Undo {
		free = 0
	}
	// A cluster may have been skipped because it cannot move, so those get only the places that are left.
	isSkipped := func(c *Cluster) bool { return slices.Contains(f.Skipped, c.Key) }
	for _, c := range slices.Concat(slices.DeleteFunc(slices.Clone(reached), isSkipped), those(reached, isSkipped)) {
		switch {
		case c.Change == None || c.Paused && c.Change != Nominal:
		case f.waitsForWindow(c, now):
			out.wakeAt(Opening(c.Maintenance, now))
		case c.Change == Nominal || c.Busy:
			out.Move = append(out.Move, c)
		case free > 0:
			out.Move, free = append(out.Move, c), free-1
		}
	}
	return out
}

// waitsForWindow is false for a cluster that an earlier revision has got into trouble.
func (f *Fleet) waitsForWindow(c *Cluster, now time.Time) bool {
	return c.Change == Disruptive && !f.Undo && (!c.Busy || c.Health == Healthy) && !IsOpen(c.Maintenance, now)
}

// work moves clusters, and says what the rollout waits for.
func (f *Fleet) work(wave api.Wave, reached, unfinished, troubled []*Cluster, now time.Time) Outcome {
	out := f.choose(wave, reached, troubled, now)
	about := fmt.Sprintf("revision %d is in wave %s", f.Revision, wave.Name)
	if f.Undo {
		about = fmt.Sprintf("revision %d, which goes back, is under way", f.Revision)
	}
	moving := those(out.Move, func(c *Cluster) bool { return !c.Busy && c.Change != Nominal })
	busy, paused := those(unfinished, func(c *Cluster) bool { return c.Busy }), those(unfinished, func(c *Cluster) bool { return c.Paused })
	switch out.Reason = api.ReasonProgressing; {
	case len(unfinished)+len(troubled) == 0:
		out.Wave, out.Reason, out.Message = "", api.ReasonReady, fmt.Sprintf("revision %d has passed every wave", f.Revision)
		if left := those(reached, func(c *Cluster) bool { return c.Change != None || c.Busy }); len(left) > 0 {
			out.Message += ", without " + keys(left)
		}
	case len(troubled) > 0:
		if out.Message = fmt.Sprintf("%s, and waits for cluster %s: %s", about, troubled[0].Key, troubled[0].Why); troubled[0].Health == Failed {
			out.Reason = api.ReasonBlocked
		}
	case len(busy) == 1 && len(out.Move) == 0:
		out.Message = fmt.Sprintf("%s, at cluster %s: %s", about, busy[0].Key, busy[0].Why)
	case len(busy)+len(moving) > 0:
		out.Message = about + ", at " + keys(slices.Concat(busy, moving))
	case len(out.Move) > 0:
		out.Message = about
	case len(paused) < len(unfinished):
		out.Reason, out.Message = api.ReasonWaitingForWindow, fmt.Sprintf("%s, and waits for the maintenance windows of %s. The first opens on %s",
			about, keys(those(unfinished, func(c *Cluster) bool { return !c.Paused })), Stamp(out.Wake))
	default:
		out.Reason, out.Message = api.ReasonPaused, fmt.Sprintf("%s, and waits for paused clusters: %s. Have them resumed, or run `muster rollout resume template/%s --skip %s`",
			about, keys(paused), f.Template, paused[0].Key)
	}
	return out
}

func (o *Outcome) wakeAt(at time.Time) {
	if o.Wake.IsZero() || at.Before(o.Wake) {
		o.Wake = at
	}
}

func those(clusters []*Cluster, fits func(*Cluster) bool) (fitting []*Cluster) {
	for _, c := range clusters {
		if fits(c) {
			fitting = append(fitting, c)
		}
	}
	return fitting
}

func keys(clusters []*Cluster) string {
	keys := make([]string, len(clusters))
	for i, c := range clusters {
		keys[i] = c.Key
	}
	return text.List(keys)
}
