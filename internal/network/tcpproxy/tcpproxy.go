// Package tcpproxy passes TCP connections on to backends. It does not end TLS, so clients and servers see each other's
// certificates. Its user judges the backends' health, and says which get new connections and which lose theirs.
package tcpproxy

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	retryEvery = 50 * time.Millisecond
	// linger is how long a client may keep a connection that its backend has closed.
	linger = time.Second
)

// Proxy is a rule for passing connections on.
type Proxy struct {
	// Choices returns the backends to try for a new connection, in order. When the hold is over, it is asked once more with last set.
	Choices func(last bool) []*Backend
	// Hold is how long a client waits while no backend takes it.
	Hold time.Duration
	// Connect is how long a backend has to take a connection.
	Connect time.Duration
	Log     *slog.Logger
}

// Serve returns once the listener is closed and its connections have ended. They all end with ctx.
func (p Proxy) Serve(ctx context.Context, listener net.Listener) {
	Accept(listener, p.Log, func(client net.Conn) {
		defer client.Close()
		try := func(last bool) bool {
			for _, backend := range p.Choices(last) {
				if backend.carry(ctx, client, p.Connect) {
					return true
				}
			}
			return false
		}
		if wait.PollUntilContextTimeout(ctx, retryEvery, p.Hold, true, func(context.Context) (bool, error) { return try(false), nil }) != nil {
			try(true)
		}
	})
}

// Accept attends to each connection in a goroutine. It returns once the listener is closed and all of those have returned.
func Accept(listener net.Listener, log *slog.Logger, attend func(net.Conn)) {
	var attending sync.WaitGroup
	defer attending.Wait()
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			log.Error("cannot accept a connection", "cause", err)
			time.Sleep(5 * retryEvery) // out of file descriptors, most likely
		default:
			attending.Go(func() { attend(conn) })
		}
	}
}

// Backend is a server and the connections that lead to it.
type Backend struct {
	Address string
	// Refused, if set, is told why the server did not take a connection.
	Refused func(cause error)

	links sync.Map // of *context.CancelFunc
}

// Cut ends the backend's connections. A client that is still being connected goes to the next choice.
func (b *Backend) Cut() {
	for cut := range b.links.Range {
		(*cut.(*context.CancelFunc))()
	}
}

// Idle reports whether the backend has no connections.
func (b *Backend) Idle() bool {
	for range b.links.Range {
		return false
	}
	return true
}

// carry returns false if the server does not take the connection, and otherwise true once the connection has ended.
func (b *Backend) carry(ctx context.Context, client net.Conn, connect time.Duration) bool {
	ctx, cut := context.WithCancel(ctx)
	defer cut()
	b.links.Store(&cut, nil)
	defer b.links.Delete(&cut)
	server, err := (&net.Dialer{Timeout: connect}).DialContext(ctx, "tcp", b.Address)
	if err != nil {
		if ctx.Err() == nil && b.Refused != nil {
			b.Refused(err)
		}
		return false
	}
	context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })
	pass := func(to, from net.Conn) {
		if _, err := io.Copy(to, from); err != nil {
			cut()
		} else if half, ok := to.(*net.TCPConn); ok {
			_ = half.CloseWrite()
		}
	}
	var upstream sync.WaitGroup
	upstream.Go(func() { pass(server, client) })
	pass(client, server)
	// Closing at once could reset the connection, and destroy an answer that the client has not read yet.
	defer time.AfterFunc(linger, cut).Stop()
	upstream.Wait()
	return true
}
