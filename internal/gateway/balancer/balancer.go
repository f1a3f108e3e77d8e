// Package balancer is each node's way to its cluster's API: a TCP proxy to whichever API servers are ready.
package balancer

import (
	"context"
	"log/slog"
	"net"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/network/tcpproxy"
)

// timing is a balancer's patience.
type timing struct {
	// reload is how often the file is read.
	reload time.Duration
	// eager and steady are the pauses between checks while no backend is ready, and otherwise.
	eager, steady time.Duration
	// suspect is how late a check may be before the backend's host is tested with a new connection, which may take connect.
	suspect, connect time.Duration
	// answer is how long a check may take in all.
	answer time.Duration
	// hold is how long a client waits for a backend to become ready. A refusal would send a kubelet that started early into its backoff.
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
	complaint := ""
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		b.followRenewals()
		if err := b.follow(ctx, path); err == nil {
			complaint = ""
		} else if err.Error() != complaint {
			complaint = err.Error()
			log.Error("keeping the previous configuration", "cause", err)
		}
	}, t.reload)
	defer b.tasks.Wait()
	return b.listener.Close()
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
		proxy := tcpproxy.Proxy{Choices: b.pool.choices, Hold: b.timing.hold, Connect: b.timing.connect, Log: b.log}
		b.tasks.Go(func() { proxy.Serve(ctx, listener) })
	}
	b.current = next
	for _, added := range b.pool.configure(next.Backends, next.Prefer, roots) {
		b.tasks.Go(func() { b.watch(ctx, added) })
	}
	b.log.Info("balancing", "listen", next.Listen, "backends", next.Backends)
	return nil
}
