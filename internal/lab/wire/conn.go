package wire

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

// conn holds back what is written while its path is down, as a socket's buffer would.
type conn struct {
	net.Conn
	path   Path
	closed chan struct{}

	mu sync.Mutex
	// delayed is true while a goroutine waits to deliver held, and the close if there was one.
	delayed bool
	held    []byte
}

func (c *conn) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	// A deadline is the reader's own, and needs no cable.
	if errors.Is(err, os.ErrDeadlineExceeded) && !c.isClosed() {
		return n, err
	}
	if !c.path.await(c.closed) || c.isClosed() {
		return 0, net.ErrClosed
	}
	return n, err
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
