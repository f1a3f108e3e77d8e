package balancer

import (
	"context"
	"io"
	"net"
	"sync"
)

func (b *balancer) forward(ctx context.Context, client *net.TCPConn) {
	defer client.Close()
	// Holding a client rather than refusing it keeps a kubelet that started early out of its backoff.
	held, release := context.WithTimeout(ctx, b.timing.hold)
	defer release()
	for {
		target := b.pool.await(held)
		if target == nil || ctx.Err() != nil {
			return
		}
		server, err := b.dial(ctx, target.address)
		if err != nil {
			b.pool.record(target, absent, err)
			if held.Err() != nil {
				return
			}
			continue
		}
		link, cut := context.WithCancel(ctx)
		untrack := b.pool.track(target, cut)
		splice(link, client, server.(*net.TCPConn))
		untrack()
		cut()
		return
	}
}

func (b *balancer) dial(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: b.timing.connect}).DialContext(ctx, "tcp", address)
}

// splice copies both ways until both have ended, one has failed, or ctx ends.
func splice(ctx context.Context, client, server *net.TCPConn) {
	closeBoth := func() { _, _ = client.Close(), server.Close() }
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	copyTo := func(to, from *net.TCPConn) {
		if _, err := io.Copy(to, from); err != nil {
			closeBoth()
		}
		_ = to.CloseWrite()
	}
	var other sync.WaitGroup
	other.Go(func() { copyTo(server, client) })
	copyTo(client, server)
	other.Wait()
}
