package manager

import (
	"crypto/tls"
	"errors"
	"net"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/protocol"
)

const (
	// longestHandshakeWait is shorter than an agent's patience.
	longestHandshakeWait = 10 * time.Second
	// headerPatience is how long any client may take for its handshake, and for a request's header.
	headerPatience = time.Minute
)

// handshakeLine lets only a few agents' TLS handshakes run at a time. When a whole site connects in one moment, thousands would otherwise
// run at once, and every request and every stream would wait behind them all.
type handshakeLine struct {
	net.Listener
	places chan struct{}
}

func newHandshakeLine(listener net.Listener) *handshakeLine {
	return &handshakeLine{Listener: listener, places: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))}
}

func (l *handshakeLine) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &linedUp{Conn: conn, places: l.places}, nil
}

// awaitPlace is a tls.Config's GetConfigForClient. Users ask for another name, and so go ahead.
func (l *handshakeLine) awaitPlace(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	conn, ours := hello.Conn.(*linedUp)
	if !ours || hello.ServerName != protocol.ServerName || len(hello.SupportedProtos) > 0 {
		return nil, nil
	}
	// An agent sends nothing more until it is answered, so this read ends only if it hangs up or has waited too long.
	// One that waits dials the other managers too, and answering all those that it has left would keep the line long for good.
	_ = conn.SetReadDeadline(time.Now().Add(longestHandshakeWait))
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		_, _ = conn.Conn.Read(make([]byte, 1))
	}()
	select {
	case l.places <- struct{}{}:
		conn.hasPlace.Store(true)
		_ = conn.SetReadDeadline(time.Now())
		<-gone
		return nil, conn.SetReadDeadline(time.Now().Add(headerPatience))
	case <-gone:
		return nil, errors.New("too many agents are connecting")
	}
}

// linedUp gives up its place before it next uses the network, so a client that stalls holds up nobody.
type linedUp struct {
	net.Conn
	places   chan struct{}
	hasPlace atomic.Bool
}

func (c *linedUp) leave() {
	if c.hasPlace.Swap(false) {
		<-c.places
	}
}

func (c *linedUp) Read(p []byte) (int, error) {
	c.leave()
	return c.Conn.Read(p)
}

func (c *linedUp) Write(p []byte) (int, error) {
	c.leave()
	return c.Conn.Write(p)
}

func (c *linedUp) Close() error {
	c.leave()
	return c.Conn.Close()
}
