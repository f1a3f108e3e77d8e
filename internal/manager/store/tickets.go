package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/manager/kv"
)

const (
	// ticketPrefix is shared with the managers of earlier versions.
	ticketPrefix = "turns/"
	// mostLost is how many swaps in a row a manager loses before it takes a ticket, which is a write of its own.
	mostLost = 2
	// longestHold is how long a ticket may stay first in line before its manager is taken for dead.
	longestHold = 500 * time.Millisecond
)

// tickets keeps managers from starving each other. The winner of a swap can commit again at once, while the loser must first
// read what it missed, so a busy winner would win for ever. Instead a repeated loser writes a ticket, and while there are tickets
// managers commit in their order. It is a courtesy: only the swap of the head makes a commit safe.
type tickets struct {
	backend kv.Backend
	// line is the tickets, oldest first, as last seen. moved is signalled when it changes.
	line  atomic.Pointer[[]kv.Entry]
	moved chan struct{}

	// These belong to the committing goroutine. ticket has no key while this manager is not in line.
	ticket kv.Entry
	lost   int
}

func newTickets(backend kv.Backend) *tickets {
	t := &tickets{backend: backend, moved: make(chan struct{}, 1)}
	t.see(nil)
	return t
}

func (t *tickets) watch(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		_ = t.backend.WatchPrefix(ctx, ticketPrefix, t.see)
		t.see(nil)
	}, time.Second)
}

func (t *tickets) see(tickets []kv.Entry) {
	line := slices.SortedFunc(slices.Values(tickets), func(a, b kv.Entry) int { return cmp.Compare(a.Version, b.Version) })
	t.line.Store(&line)
	select {
	case t.moved <- struct{}{}:
	default:
	}
}

// mustQueue reports whether this manager has to call await before it commits.
func (t *tickets) mustQueue() bool {
	line := *t.line.Load()
	// The watch may still show this manager's own last ticket.
	rivals := len(line) > 0 && line[len(line)-1].Version != t.ticket.Version
	return t.ticket.Key == "" && (t.lost >= mostLost || rivals)
}

// await takes a ticket and waits until it is the first.
func (t *tickets) await(ctx context.Context) {
	key := ticketPrefix + rand.Text()
	t.ticket, t.lost = kv.Entry{Key: key, Version: t.write(ctx, kv.Op{Key: key, Value: []byte{1}})}, 0
	if t.ticket.Version == 0 {
		return
	}
	patience := time.NewTimer(longestHold)
	defer patience.Stop()
	for first := ""; ; {
		if line := *t.line.Load(); len(line) > 0 && line[0].Version >= t.ticket.Version {
			return
		} else if len(line) > 0 && line[0].Key != first {
			first = line[0].Key
			patience.Reset(longestHold)
		}
		select {
		case <-t.moved:
		case <-ctx.Done():
			return
		case <-patience.C:
			// The watch may have died instead. The line that it last showed must not hold up every commit.
			t.see(nil)
			t.discard(ctx, first)
			return
		}
	}
}

// spend adds the return of the ticket, if one is held, to a commit.
func (t *tickets) spend(txn kv.Txn) kv.Txn {
	if t.ticket.Key != "" {
		txn.Ops = append(txn.Ops, kv.Op{Key: t.ticket.Key, Delete: true})
	}
	return txn
}

// spent is called once that commit has succeeded.
func (t *tickets) spent() { t.ticket.Key, t.lost = "", 0 }

// leave gives back a ticket that no commit has spent.
func (t *tickets) leave(ctx context.Context) {
	t.discard(ctx, t.ticket.Key)
	t.spent()
}

// discard is best effort: a ticket left behind costs the next in line one longestHold.
func (t *tickets) discard(ctx context.Context, key string) {
	if key != "" {
		ctx, cancel := context.WithTimeout(ctx, longestHold)
		defer cancel()
		_ = t.backend.DeletePrefix(ctx, key)
	}
}

// write returns the new key's version, or 0 if it failed.
func (t *tickets) write(ctx context.Context, op kv.Op) uint64 {
	ctx, cancel := context.WithTimeout(ctx, backendTimeout)
	defer cancel()
	version, _ := t.backend.Commit(ctx, kv.Txn{Guard: op.Key, Ops: []kv.Op{op}})
	return version
}
