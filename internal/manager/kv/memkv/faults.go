package memkv

import (
	"context"
	"errors"
)

// Fault is what happens to one commit.
type Fault int

// The faults.
const (
	None Fault = iota
	LoseRequest
	LoseReply
)

// ErrLost is the error of a commit that met a Fault, and of every call of a client that is cut off.
var ErrLost = errors.New("the connection to the store broke")

type link int

const (
	up link = iota
	cut
	frozen
)

// SetFaults has next decide the fate of each of this client's commits; nil ends the faults.
func (b *Backend) SetFaults(next func() Fault) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fault = next
}

// Cut fails this client's calls and watches until Heal. Its keys expire at once, and it knows that they are lost.
func (b *Backend) Cut() { b.setLink(cut) }

// Freeze is a paused process: this client's calls and watches hang until Heal, and then go ahead.
// Its keys expire at once, but it learns of that only after Heal.
func (b *Backend) Freeze() { b.setLink(frozen) }

// Heal undoes Cut and Freeze.
func (b *Backend) Heal() { b.setLink(up) }

func (b *Backend) setLink(to link) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.link = to
	for key, held := range b.leases {
		if held.holder == b && to != up {
			b.expire(key)
		}
	}
	b.wake()
}

// call runs do under the lock, if and when the client's link allows.
func (b *Backend) call(ctx context.Context, do func()) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.link == frozen && ctx.Err() == nil {
		next := b.changed
		b.mu.Unlock()
		select {
		case <-next:
		case <-ctx.Done():
		}
		b.mu.Lock()
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if b.link == cut {
		return ErrLost
	}
	do()
	return nil
}
