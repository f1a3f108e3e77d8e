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

// longestHandshakeWait is shorter than an agent's patience, so that no work goes into a handshake that it has given up.
const longestHandshakeWait = 10 * time.Second

// handshakeLine has agents' TLS handshakes take turns. When a whole site connects in one moment, thousands would otherwise
// run at once, and every request and every stream would wait behind them all.
type handshakeLine struct {
	net.Listener
	turns chan struct{}
}

func newHandshakeLine(listener net.Listener) *handshakeLine {
	return &handshakeLine{Listener: listener, turns: make(chan struct{}, runtime.GOMAXPROCS(0))}
}

func (l *handshakeLine) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &linedUp{Conn: conn, turns: l.turns}, nil
}

// awaitTurn is a tls.Config's GetConfigForClient. Users ask for another name, and so go ahead.
func (l *handshakeLine) awaitTurn(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	conn, ours := hello.Conn.(*linedUp)
	if !ours || hello.ServerName != protocol.ServerName || len(hello.SupportedProtos) > 0 {
		return nil, nil
	}
	select {
	case l.turns <- struct{}{}:
		conn.hasTurn.Store(true)
		return nil, nil
	case <-time.After(longestHandshakeWait):
		return nil, errors.New("too many agents are connecting")
	}
}

// linedUp ends its turn before it next uses the network, so a client that stalls holds up nobody.
type linedUp struct {
	net.Conn
	turns   chan struct{}
	hasTurn atomic.Bool
}

func (c *linedUp) endTurn() {
	if c.hasTurn.Swap(false) {
		<-c.turns
	}
}

func (c *linedUp) Read(p []byte) (int, error) {
	c.endTurn()
	return c.Conn.Read(p)
}

func (c *linedUp) Write(p []byte) (int, error) {
	c.endTurn()
	return c.Conn.Write(p)
}

func (c *linedUp) Close() error {
	c.endTurn()
	return c.Conn.Close()
}
