package joining

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"time"
)

// helloPatience is how long a client may take to begin its TLS handshake.
const helloPatience = time.Minute

// Port shares a manager's one port between its API and the members of its store, by the server name that a TLS client
// asks for. It only sorts connections: each side runs its own handshake, under its own CA.
type Port struct {
	API, Peers *Side
	listener   net.Listener
	peerName   []byte
}

// Side is a net.Listener for one share of a Port.
type Side struct {
	address  net.Addr
	accepted chan net.Conn
	open     context.Context
	fail     context.CancelCauseFunc
}

// Share sorts a listener's connections until the listener is closed.
func Share(listener net.Listener, peerName string) *Port {
	side := func() *Side {
		s := &Side{address: listener.Addr(), accepted: make(chan net.Conn)}
		s.open, s.fail = context.WithCancelCause(context.Background())
		return s
	}
	p := &Port{API: side(), Peers: side(), listener: listener, peerName: []byte(peerName)}
	go p.accept()
	return p
}

func (p *Port) accept() {
	for {
		conn, err := p.listener.Accept()
		switch {
		case err == nil:
			go p.sort(conn)
		case errors.Is(err, net.ErrClosed):
			p.API.Fail(err)
			p.Peers.Fail(err)
			return
		default:
			time.Sleep(50 * time.Millisecond) // out of file descriptors, most likely
		}
	}
}

func (p *Port) sort(conn net.Conn) {
	_ = conn.SetReadDeadline(time.Now().Add(helloPatience))
	hello, err := firstRecord(conn)
	_ = conn.SetReadDeadline(time.Time{})
	if err != nil {
		_ = conn.Close()
		return
	}
	side := p.API
	if bytes.Contains(hello, p.peerName) {
		side = p.Peers
	}
	// A side that does not serve yet, for want of a store, must not pile up connections.
	select {
	case side.accepted <- &replayed{Conn: conn, unread: hello}:
		return
	case <-side.open.Done():
	case <-time.After(10 * time.Second):
	}
	_ = conn.Close()
}

// firstRecord reads one TLS handshake record, or just the first bytes of anything else.
func firstRecord(conn net.Conn) ([]byte, error) {
	const headerSize, handshake, maxRecord = 5, 22, 16 << 10
	record := make([]byte, headerSize)
	if _, err := io.ReadFull(conn, record); err != nil || record[0] != handshake {
		return record, err
	}
	record = append(record, make([]byte, min(binary.BigEndian.Uint16(record[3:]), maxRecord))...)
	_, err := io.ReadFull(conn, record[headerSize:])
	return record, err
}

// Accept implements net.Listener.
func (s *Side) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.open.Done():
		return nil, context.Cause(s.open)
	}
}

// Fail closes the side, and has Accept return this cause.
func (s *Side) Fail(cause error) { s.fail(cause) }

// Close implements net.Listener. The other side stays open.
func (s *Side) Close() error {
	s.Fail(net.ErrClosed)
	return nil
}

// Addr implements net.Listener.
func (s *Side) Addr() net.Addr { return s.address }

type replayed struct {
	net.Conn
	unread []byte
}

func (r *replayed) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		r.unread = nil
		return r.Conn.Read(p)
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
