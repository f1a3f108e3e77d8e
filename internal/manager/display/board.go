package display

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/manager/membership/peer"
	"github.com/muster/muster/internal/manager/store"
)

const (
	// batch is how long changes gather before readers are woken, so that no agent decides how often they are.
	batch = 100 * time.Millisecond
	// mostChanges bounds the list of changes. A reader that falls further behind starts afresh.
	mostChanges = 1 << 14
)

// Board has the steps that this manager knows.
type Board struct {
	records *store.Store
	peers   *peer.Client
	ctx     context.Context

	mu  sync.Mutex
	own *source
	// others are the managers that are followed, by their Members' UIDs, and nil while nobody is looking.
	others     map[types.UID]*source
	watchers   int
	lastLooked time.Time
	// changes end at position. No reader has position 0.
	changes  []change
	position uint64
	// changed is closed a batch after the next change. waking is set in between.
	changed chan struct{}
	waking  bool
}

// source is the steps of the hosts whose streams one manager holds.
type source struct {
	steps map[string]heard
	// loaded is closed when another manager has first answered, or has had its time to. stop ends the following.
	loaded <-chan struct{}
	stop   context.CancelFunc
}

// heard is a step, and the Board's position when it came.
type heard struct {
	step
	at uint64
}

type change struct {
	host string
	own  bool
}

// New returns an empty Board, which works until ctx ends.
func New(ctx context.Context, records *store.Store, peers *peer.Client) *Board {
	b := &Board{
		records: records, peers: peers, ctx: ctx,
		own: &source{steps: map[string]heard{}}, position: 1, changed: make(chan struct{}),
	}
	go wait.UntilWithContext(ctx, func(context.Context) {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.followMembers()
	}, time.Second)
	return b
}

// set needs b.mu.
func (b *Board) set(from *source, host string, to step) {
	if from.steps[host].step == to {
		return
	}
	if len(b.changes) == mostChanges {
		b.changes = slices.Delete(b.changes, 0, mostChanges/2)
	}
	b.changes, b.position = append(b.changes, change{host, from == b.own}), b.position+1
	if to == (step{}) {
		delete(from.steps, host)
	} else {
		from.steps[host] = heard{to, b.position}
	}
	if !b.waking {
		b.waking = true
		time.AfterFunc(batch, b.wake)
	}
}

func (b *Board) wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.changed)
	b.changed, b.waking = make(chan struct{}), false
}

// after returns the changes since a position, if they are all known. It needs b.mu.
func (b *Board) after(position uint64) (changes []change, known bool) {
	if position > b.position || b.position-position > uint64(len(b.changes)) {
		return nil, false
	}
	return b.changes[uint64(len(b.changes))-(b.position-position):], true
}

// Since returns the hosts whose steps have changed since a position, the position now, and a channel that is closed after the
// next change. If known is false, as it is for position 0, any host's step may have changed.
func (b *Board) Since(position uint64) (hosts []string, known bool, now uint64, changed <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	changes, known := b.after(position)
	for _, c := range changes {
		hosts = append(hosts, c.host)
	}
	return hosts, known, b.position, b.changed
}
