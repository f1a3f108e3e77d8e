package manager

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/muster/muster/internal/protocol"
)

// deaf never gets to read the server's answer to its hello.
type deaf struct {
	net.Conn
	answered chan<- struct{}
	ctx      context.Context
}

func (d deaf) Read(p []byte) (int, error) {
	_, _ = d.Conn.Read(p)
	d.answered <- struct{}{}
	<-d.ctx.Done()
	return 0, d.ctx.Err()
}

func TestUsersAndOtherAgentsGetPastAgentsHandshakes(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	line := newHandshakeLine(server.Listener)
	server.Listener, server.TLS = line, &tls.Config{GetConfigForClient: line.awaitPlace}
	server.StartTLS()
	t.Cleanup(server.Close)
	shake := func(name string, wrap func(net.Conn) net.Conn) error {
		conn, err := net.Dial("tcp", line.Addr().String())
		if err != nil {
			return err
		}
		defer conn.Close()
		return tls.Client(wrap(conn), &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake()
	}
	plain := func(conn net.Conn) net.Conn { return conn }

	answered := make(chan struct{})
	for range cap(line.places) {
		go func() {
			_ = shake(protocol.ServerName, func(conn net.Conn) net.Conn { return deaf{conn, answered, t.Context()} })
		}()
		<-answered
	}
	if err := shake(protocol.ServerName, plain); err != nil {
		t.Fatalf("behind agents that stall: %v", err)
	}

	for range cap(line.places) {
		line.places <- struct{}{}
	}
	if err := shake("manager.example", plain); err != nil {
		t.Fatalf("a user, while every place is taken: %v", err)
	}
}

func TestAnAgentsHandshakeWaitsForAPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		line, outcome := newHandshakeLine(nil), make(chan error, 1)
		for range cap(line.places) {
			line.places <- struct{}{}
		}
		go func() {
			_, err := line.awaitPlace(&tls.ClientHelloInfo{ServerName: protocol.ServerName, Conn: &linedUp{places: line.places}})
			outcome <- err
		}()
		if synctest.Wait(); len(outcome) > 0 {
			t.Fatalf("an agent did not wait: %v", <-outcome)
		}
		<-line.places
		if err := <-outcome; err != nil {
			t.Fatal(err)
		}
	})
}
