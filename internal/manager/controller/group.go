package controller

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// An input's delay of up to longestGather only gathers changes, and Busy cuts it short. A longer delay is a schedule.
const longestGather = time.Second

// Group is loops that follow one store together.
type Group struct {
	records *store.Store
	loops   []*Loop
	inputs  map[*store.Kind][]loopInput

	// noticing is held while inputs are called.
	noticing sync.Mutex
	// noticed is the last revision that the inputs have seen. released is the revision at which parked keys were last checked.
	noticed, released uint64
}

type loopInput struct {
	loop *Loop
	Input
}

// NewGroup derives the loops' triggers from their declarations.
func NewGroup(records *store.Store, log *slog.Logger, loops ...*Loop) *Group {
	g := &Group{records: records, loops: loops, inputs: map[*store.Kind][]loopInput{}}
	for _, l := range loops {
		l.records, l.log = records, log
		for _, input := range l.Reads {
			for _, kind := range input.Kinds {
				if input.Notice != nil {
					g.inputs[kind] = append(g.inputs[kind], loopInput{l, input})
				}
			}
		}
	}
	return g
}

// Run works until ctx ends.
func (g *Group) Run(ctx context.Context) {
	var workers sync.WaitGroup
	for _, l := range g.loops {
		l.start(ctx, &workers)
	}
	g.records.Follow(ctx, g.notice)
	for _, l := range g.loops {
		l.queue.ShutDown()
	}
	workers.Wait()
}

func (g *Group) notice(view *store.Snapshot, change store.Change) {
	g.noticing.Lock()
	defer g.noticing.Unlock()
	for _, in := range g.inputs[change.Kind] {
		_ = in.loop.contain(change.Key, func() error { in.Notice(view, change, gatherer{in.loop}); return nil })
	}
	if change.Kind == record.Members.Kind || change.Kind == record.Links.Kind {
		for _, l := range g.loops {
			for _, key := range l.share.Moved(view, change) {
				l.queue.Add(key)
			}
		}
	}
	if view.Revision() > g.released {
		g.released = view.Revision()
		for _, l := range g.loops {
			l.release(view)
		}
	}
	g.noticed = max(g.noticed, change.Revision)
}

// gatherer is the Queue that inputs get.
type gatherer struct{ *Loop }

// longestSleep wakes work early, since a timer does not follow a clock that is set. Each run asks for its time again.
const longestSleep = 10 * time.Minute

func (l gatherer) Add(key string) { l.queue.Add(key) }

func (l gatherer) AddAfter(key string, delay time.Duration) {
	if 0 < delay && delay <= longestGather {
		l.mu.Lock()
		l.gathering.Insert(key)
		l.mu.Unlock()
	}
	l.queue.AddAfter(key, min(delay, longestSleep))
}

// Busy returns the name of a controller that has yet to deal with all changes up to a revision, or "". It cuts gathering short.
// What waits for a schedule, or to be tried again after a failure, does not count.
func (g *Group) Busy(revision uint64) string {
	g.noticing.Lock()
	defer g.noticing.Unlock()
	for _, l := range g.loops {
		l.mu.Lock()
		for key := range l.gathering {
			l.queue.Add(key)
		}
		l.mu.Unlock()
		if g.noticed < revision || l.open.Load() > 0 {
			return l.Name
		}
	}
	return ""
}

// Rescan shows every record to the controllers again, as a new term does. At rest that must lead to no write.
func (g *Group) Rescan() {
	view := g.records.Snapshot()
	for _, kind := range record.Kinds() {
		for object := range view.Scan(kind, "", "") {
			g.notice(view, store.Change{Kind: kind, Key: store.KeyOf(object), After: object})
		}
	}
}

// Added returns how often a key has been queued for a reason that is not in the store, such as an agent's report.
func (g *Group) Added() (total int64) {
	for _, l := range g.loops {
		total += l.added.Load()
	}
	return total
}
