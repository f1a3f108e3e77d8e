// Package frontdoor is one address for all live managers. It passes TCP through without ending TLS,
// so client certificates, HTTP/2 and gRPC all reach a manager as they were sent.
//
// It listens to every manager's roster, which both names the others and shows that the manager is running.
package frontdoor

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"
)

const (
	// tick is the door's clock. Silence is counted in ticks and not in time, so that a door
	// which was itself paused does not blame the managers.
	tick = 100 * time.Millisecond
	// silentTicks leaves room for five late beats, and for the cut to come within two seconds.
	silentTicks = 15
	dialTimeout = time.Second
	// hold is how long a client waits while no manager takes connections.
	hold = 5 * time.Second
)

// Config is what a door runs with.
type Config struct {
	Listener net.Listener
	// Servers are ways to some of the managers, as host:port. They get connections only while no registered manager can.
	Servers []string
	// Authority signed the managers' certificates. If nil, it is that of the first manager to answer.
	Authority *x509.CertPool
	Log       *slog.Logger
}

type door struct {
	pool  *pool
	trust *trust
	log   *slog.Logger
	tasks sync.WaitGroup
}

// Run serves until ctx ends, and closes the listener and every connection.
func Run(ctx context.Context, config Config) {
	d := &door{pool: newPool(config.Servers, config.Log), trust: &trust{roots: config.Authority, log: config.Log}, log: config.Log}
	defer d.tasks.Wait()
	defer config.Listener.Close()
	d.log.Info("serving", "listen", config.Listener.Addr().String())
	d.tasks.Go(func() { d.accept(ctx, config.Listener) })
	for clock := time.Tick(tick); ; {
		for _, added := range d.pool.advance(ctx) {
			d.tasks.Go(func() { d.follow(added) })
		}
		select {
		case <-clock:
		case <-ctx.Done():
			return
		}
	}
}

func (d *door) accept(ctx context.Context, listener net.Listener) {
	for {
		client, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			d.log.Error("cannot accept a connection", "cause", err)
			time.Sleep(tick)
		default:
			d.tasks.Go(func() { d.forward(ctx, client) })
		}
	}
}

func (d *door) forward(ctx context.Context, client net.Conn) {
	defer client.Close()
	for deadline := time.Now().Add(hold); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(tick) {
		for _, target := range d.pool.choices() {
			if d.link(ctx, client, target) {
				return
			}
		}
	}
}

// link reports whether the backend took the connection.
func (d *door) link(ctx context.Context, client net.Conn, target *backend) bool {
	ctx, cut := context.WithCancel(ctx)
	defer cut()
	defer d.pool.track(target, cut)()
	server, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", target.address)
	if err != nil {
		return false
	}
	closeBoth := func() { _, _ = client.Close(), server.Close() }
	defer closeBoth()
	context.AfterFunc(ctx, closeBoth)
	var upstream sync.WaitGroup
	upstream.Go(func() {
		if _, err := io.Copy(server, client); err != nil {
			cut()
		}
		_ = server.(*net.TCPConn).CloseWrite()
	})
	// A manager never closes only its own half, so once it is done there is nothing to wait for.
	_, _ = io.Copy(client, server)
	closeBoth()
	upstream.Wait()
	return true
}
