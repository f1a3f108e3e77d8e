package wire

import (
	"cmp"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// conn holds back what is written while its path is down, as a socket's buffer would.
type conn struct {
	net.Conn
	path   Path
	closed chan struct{}
	// arrived is what came while the path was down. It belongs to the reader.
	arrived  []byte
	deadline atomic.Pointer[time.Time]

	mu sync.Mutex
	// delayed is true while a goroutine waits to deliver held, and the close if there was one.
	delayed bool
	held    []byte
}

func (c *conn) Read(buffer []byte) (int, error) {
	if len(c.arrived) == 0 {
		n, err := c.Conn.Read(buffer)
		// A deadline is the reader's own, and needs no cable.
		if errors.Is(err, os.ErrDeadlineExceeded) && !c.isClosed() {
			return n, err
		}
		if mended, _ := c.path.check(); mended == nil && !c.isClosed() {
			return n, err
		}
		c.arrived = slices.Clone(buffer[:n])
		if n == 0 {
			return 0, cmp.Or(c.awaitPath(), err)
		}
	}
	if err := c.awaitPath(); err != nil {
		return 0, err
	}
	n := copy(buffer, c.arrived)
	c.arrived = c.arrived[n:]
	return n, nil
}

// awaitPath heeds the read deadline that is set when it is called.
func (c *conn) awaitPath() error {
	var expired <-chan time.Time
	if deadline := c.deadline.Load(); deadline != nil && !deadline.IsZero() {
		expired = time.After(time.Until(*deadline))
	}
	for mended, _ := c.path.check(); mended != nil && !c.isClosed(); mended, _ = c.path.check() {
		select {
		case <-mended:
		case <-c.closed:
		case <-expired:
			return os.ErrDeadlineExceeded
		}
	}
	if c.isClosed() {
		return net.ErrClosed
	}
	return nil
}

func (c *conn) SetDeadline(deadline time.Time) error {
	c.deadline.Store(&deadline)
	return c.Conn.SetDeadline(deadline)
}

func (c *conn) SetReadDeadline(deadline time.Time) error {
	c.deadline.Store(&deadline)
	return c.Conn.SetReadDeadline(deadline)
}

func (c *conn) Write(data []byte) (int, error) {
	c.mu.Lock()
	if c.isClosed() {
		c.mu.Unlock()
		return 0, net.ErrClosed
	}
	if c.mustDelay() {
		c.held = append(c.held, data...)
		c.mu.Unlock()
		return len(data), nil
	}
	c.mu.Unlock()
	return c.Conn.Write(data)
}

func (c *conn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isClosed() {
		return net.ErrClosed
	}
	close(c.closed)
	if c.mustDelay() {
		return c.SetReadDeadline(time.Now()) // wakes a reader without telling the peer
	}
	return c.Conn.Close()
}

func (c *conn) mustDelay() bool {
	if mended, _ := c.path.check(); mended != nil && !c.delayed {
		c.delayed = true
		go c.deliver()
	}
	return c.delayed
}

func (c *conn) deliver() {
	c.path.await(nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, reset := c.path.check(); !reset {
		_, _ = c.Conn.Write(c.held) // a failure shows in the next read
	}
	c.held, c.delayed = nil, false
	if c.isClosed() {
		_ = c.Conn.Close()
	}
}

func (c *conn) isClosed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return false
	}
}
