// Package wire lets a simulated machine's connections fall silent, as they do when a cable is cut.
package wire

import (
	"context"
	"net"
	"sync"
)

// Cable is one machine's link. While it is down nothing passes, not even the news that a connection was closed.
type Cable struct {
	mu sync.Mutex
	// mended is nil while the cable is up, and is closed when it comes up again.
	mended chan struct{}
	reset  bool
}

// NewCable returns a cable that is up.
func NewCable() *Cable { return &Cable{} }

// SetUp mends or cuts the cable.
func (c *Cable) SetUp(up bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if up && c.mended != nil {
		close(c.mended)
		c.mended = nil
	} else if !up && c.mended == nil {
		c.mended = make(chan struct{})
	}
}

// Reset is for a machine that has rebooted: what it had yet to send is lost, and its peers learn of its closed connections.
func (c *Cable) Reset() {
	c.mu.Lock()
	c.reset = true
	c.mu.Unlock()
	c.SetUp(true)
}

// Path is the cables between two machines.
type Path []*Cable

// Dial makes a connection over the path.
func (p Path) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if !p.await(ctx.Done()) {
		return nil, ctx.Err()
	}
	plain, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &conn{Conn: plain, path: p, closed: make(chan struct{})}, nil
}

// check returns the channel of a cable that is down, if there is one, and whether any was reset.
func (p Path) check() (mended chan struct{}, reset bool) {
	for _, cable := range p {
		cable.mu.Lock()
		if reset = reset || cable.reset; cable.mended != nil {
			mended = cable.mended
		}
		cable.mu.Unlock()
	}
	return mended, reset
}

// await reports whether the path came up before cancel was closed.
func (p Path) await(cancel <-chan struct{}) bool {
	for mended, _ := p.check(); mended != nil; mended, _ = p.check() {
		select {
		case <-mended:
		case <-cancel:
			return false
		}
	}
	return true
}
