package manager

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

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

func TestAnAgentsHandshakeWaitsForAPlaceUnlessItHangsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		line := newHandshakeLine(nil)
		for range cap(line.places) {
			line.places <- struct{}{}
		}
		arrive := func() (net.Conn, chan error) {
			ours, agents := net.Pipe()
			outcome := make(chan error, 1)
			go func() {
				_, err := line.awaitPlace(&tls.ClientHelloInfo{ServerName: protocol.ServerName, Conn: &linedUp{Conn: ours, places: line.places}})
				outcome <- err
			}()
			if synctest.Wait(); len(outcome) > 0 {
				t.Fatalf("an agent did not wait: %v", <-outcome)
			}
			return agents, outcome
		}
		first, left := arrive()
		_, served := arrive()
		_, late := arrive()
		_ = first.Close()
		synctest.Wait()
		<-line.places
		if <-left == nil {
			t.Error("the place went to an agent that had hung up")
		}
		if err := <-served; err != nil {
			t.Errorf("the next in line got %v", err)
		}
		if time.Sleep(longestHandshakeWait); <-late == nil {
			t.Error("one more got in than there are places")
		}
	})
}
