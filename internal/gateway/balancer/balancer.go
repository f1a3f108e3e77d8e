// Package balancer is each node's way to its cluster's API: a TCP forwarder to whichever API servers are ready.
// It does not end TLS, so clients and servers see each other's certificates.
package balancer

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"reflect"
	"sync"
	"time"
)

// timing is a balancer's patience.
type timing struct {
	// reload is how often the file is read.
	reload time.Duration
	// eager and steady are the pauses between checks while no backend is ready, and otherwise.
	eager, steady time.Duration
	// After suspect without an answer to a check, the backend's host has connect to accept a new connection.
	suspect, connect time.Duration
	// answer is how long a check may take in all.
	answer time.Duration
	// hold is how long a client waits for a backend to become ready.
	hold time.Duration
	// reread is how long a client may take to see a renewed certificate.
	reread time.Duration
}

var standardTiming = timing{
	reload: 250 * time.Millisecond, eager: 250 * time.Millisecond, steady: time.Second,
	suspect: 500 * time.Millisecond, connect: 1500 * time.Millisecond, answer: 8 * time.Second, hold: 30 * time.Second,
	reread: 2 * time.Second,
}

// Run serves as the file at path says until ctx ends. Changes to the file take effect without dropping
// a connection; a change that is not valid is logged and ignored.
func Run(ctx context.Context, path string, log *slog.Logger) error {
	return run(ctx, path, standardTiming, log)
}

type balancer struct {
	timing   timing
	log      *slog.Logger
	pool     *pool
	tasks    sync.WaitGroup
	current  settings
	listener net.Listener
	// renewals is the content of the RenewalsFile.
	renewals string
}

func run(ctx context.Context, path string, t timing, log *slog.Logger) error {
	b := &balancer{timing: t, log: log, pool: newPool(log)}
	if err := b.follow(ctx, path); err != nil {
		return err
	}
	ticker := time.NewTicker(t.reload)
	defer ticker.Stop()
	complaint := ""
	for {
		select {
		case <-ctx.Done():
			err := b.listener.Close()
			b.tasks.Wait()
			return err
		case <-ticker.C:
		}
		b.followRenewals()
		if err := b.follow(ctx, path); err == nil {
			complaint = ""
		} else if err.Error() != complaint {
			complaint = err.Error()
			log.Error("keeping the previous configuration", "cause", err)
		}
	}
}

func (b *balancer) follow(ctx context.Context, path string) error {
	next, err := load(path)
	if err != nil || reflect.DeepEqual(next, b.current) {
		return err
	}
	roots, err := next.roots()
	if err != nil {
		return err
	}
	if next.Listen != b.current.Listen {
		listener, err := net.Listen("tcp", next.Listen)
		if err != nil {
			return err
		}
		if b.listener != nil {
			_ = b.listener.Close()
		}
		b.listener = listener
		b.tasks.Go(func() { b.accept(ctx, listener) })
	}
	b.current = next
	for _, added := range b.pool.configure(next.Backends, next.Prefer, roots) {
		b.tasks.Go(func() { b.watch(ctx, added) })
	}
	b.log.Info("balancing", "listen", next.Listen, "backends", next.Backends)
	return nil
}

func (b *balancer) accept(ctx context.Context, listener net.Listener) {
	for {
		client, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			b.log.Error("cannot accept a connection", "cause", err)
			time.Sleep(b.timing.reload)
		default:
			b.tasks.Go(func() { b.forward(ctx, client.(*net.TCPConn)) })
		}
	}
}
