// Package meter bounds the memory and the time that a tenant's requests take of one manager.
// A request is charged for the records that it touches, since its own size says little: a patch of ten bytes can rewrite a megabyte.
package meter

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// What one Account may do.
const (
	WrittenPerSecond, writtenAtOnce   = 1 << 20, 32 << 20
	ReadPerSecond, readAtOnce         = 4 << 20, 64 << 20
	streamedPerSecond, streamedAtOnce = 4 << 20, 32 << 20
	// LeastWrite is what the smallest write counts as, for its commit and for the controllers that it wakes.
	LeastWrite = 32 << 10
	// mostHeld is for requests and mostKept for watches, so that watches which stay never lock requests out.
	mostHeld, mostKept = 24 << 20, 16 << 20
)

// How many copies of its records a request has in memory at once.
const readCopies, writeCopies, watchCopies = 2, 8, 4

const (
	// small is the memory that any open request takes anyway. So much is never refused.
	small = 64 << 10
	// workPerSecond is how many written bytes a second of patching counts as.
	workPerSecond = 8 << 20
	// pausePerWatch bounds how often an Account's watches wake, all together.
	pausePerWatch = time.Millisecond
)

// Account is shared by all who call for one tenant.
type Account struct {
	name                    string
	written, read, streamed *rate.Limiter
	// working holds a token while a patch is worked out.
	working chan struct{}

	mu                  sync.Mutex
	held, kept, watches int
}

// NewAccount returns one that has used nothing. name is for messages.
func NewAccount(name string) *Account {
	return &Account{
		name: name, working: make(chan struct{}, 1), written: rate.NewLimiter(WrittenPerSecond, writtenAtOnce),
		read: rate.NewLimiter(ReadPerSecond, readAtOnce), streamed: rate.NewLimiter(streamedPerSecond, streamedAtOnce),
	}
}

// Meter is one request's part of an Account. A nil Meter allows everything. Its refusals are 429s, which clients try again.
type Meter struct {
	*Account
	// These are guarded by the Account's mutex.
	ownWritten, ownRead, ownHeld, ownKept int
	watching, closed                      bool
}

type meterKey struct{}

// Open returns the context for a request that is charged to the Account. Close its Meter when the request ends.
func (a *Account) Open(ctx context.Context) context.Context {
	return context.WithValue(ctx, meterKey{}, &Meter{Account: a})
}

// Of returns the Meter of the request that ctx belongs to, or nil.
func Of(ctx context.Context) *Meter {
	m, _ := ctx.Value(meterKey{}).(*Meter)
	return m
}

// Write says that the request writes so many bytes in all. Only what is new about that is charged.
func (m *Meter) Write(bytes int) error {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	more := max(bytes, LeastWrite) - m.ownWritten
	if more <= 0 {
		return nil
	}
	if m.ownWritten <= LeastWrite && m.written.Tokens() <= 0 {
		return m.refuse("writes more than %d MiB, or %d objects, a second; slow down", WrittenPerSecond>>20, WrittenPerSecond/LeastWrite)
	}
	if !m.mayHold(bytes * writeCopies) {
		return m.refuse(tooManyLarge)
	}
	m.hold(bytes * writeCopies)
	m.ownWritten += more
	spend(m.written, more)
	return nil
}

// Read is Write for the bytes that a request reads.
func (m *Meter) Read(bytes int) error { return m.weighRead(bytes, true) }

// MayRead is Read for a list that is still being gathered, which need not go on once it is sure to be refused. It takes nothing.
func (m *Meter) MayRead(bytes int) error { return m.weighRead(bytes, false) }

func (m *Meter) weighRead(bytes int, take bool) error {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	more := bytes - m.ownRead
	switch {
	case more <= 0:
		return nil
	case bytes*readCopies <= small:
	case m.read.Tokens() <= 0:
		return m.refuse("reads more than %d MiB a second; slow down, or watch in place of listing", ReadPerSecond>>20)
	case !m.mayHold(bytes * readCopies):
		// Gathering so much was work too.
		spend(m.read, more/8)
		return m.refuse(tooManyLarge)
	}
	if take {
		m.hold(bytes * readCopies)
		m.ownRead += more
		spend(m.read, more)
	}
	return nil
}

// spend may leave a debt, which later requests wait out. So no request is too large to ever be served.
func spend(from *rate.Limiter, bytes int) { from.ReserveN(time.Now(), min(bytes, from.Burst())) }

const tooManyLarge = "has too many large requests under way; make fewer at once"

// mayHold lets a request that is alone have any amount.
func (m *Meter) mayHold(bytes int) bool {
	others := m.held - m.ownHeld
	return bytes <= max(small, m.ownHeld) || others == 0 || others+bytes <= mostHeld
}

func (m *Meter) hold(bytes int) {
	if bytes > max(small, m.ownHeld) && !m.closed {
		m.held, m.ownHeld = m.held-m.ownHeld+bytes, bytes
	}
}

// Release gives back the memory that Read and Write have taken.
func (m *Meter) Release() {
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.held, m.ownHeld = m.held-m.ownHeld, 0
	}
}

// Work runs what takes more of a processor than its size tells, one at a time for the Account, and charges its duration.
func (m *Meter) Work(ctx context.Context, do func() error) error {
	if m == nil {
		return do()
	}
	select {
	case m.working <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func(began time.Time) {
		spend(m.written, int(time.Since(began).Seconds()*workPerSecond))
		<-m.working
	}(time.Now())
	if m.written.Tokens() < -writtenAtOnce/4 {
		return m.refuse("sends patches that take too long to apply; slow down, or send whole objects")
	}
	return do()
}

// Stream waits until a watch may send an object of so many bytes. The watch's buffers keep that size for as long as it lasts.
func (m *Meter) Stream(ctx context.Context, bytes int) error {
	if m == nil {
		return nil
	}
	if err := m.keep(bytes * watchCopies); err != nil {
		return err
	}
	return m.streamed.WaitN(ctx, min(bytes, streamedAtOnce))
}

func (m *Meter) keep(bytes int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if bytes <= max(small, m.ownKept) || m.closed {
		return nil
	}
	others := m.kept - m.ownKept
	if others > 0 && others+bytes > mostKept {
		return m.refuse("has too many watches on large objects; close some")
	}
	m.kept, m.ownKept = others+bytes, bytes
	return nil
}

// Pause returns how long a watch must rest before it looks for changes again. Otherwise each would add to the cost of every commit.
func (m *Meter) Pause() time.Duration {
	if m == nil {
		return 0
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.watching && !m.closed {
		m.watching, m.watches = true, m.watches+1
	}
	return time.Duration(m.watches-1) * pausePerWatch
}

// Close gives back all that the request holds.
func (m *Meter) Close() {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.watching {
		m.watches--
	}
	m.held, m.kept = m.held-m.ownHeld, m.kept-m.ownKept
	m.ownHeld, m.ownKept, m.watching, m.closed = 0, 0, false, true
}

func (a *Account) refuse(format string, args ...any) error {
	return apierrors.NewTooManyRequests(a.name+" "+fmt.Sprintf(format, args...), 1)
}
