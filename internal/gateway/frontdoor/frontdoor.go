// Package frontdoor is one address for all live managers. It passes TCP through without ending TLS,
// so client certificates, HTTP/2 and gRPC all reach a manager as they were sent.
//
// It listens to every manager's roster, which both names the others and shows that the manager is running.
package frontdoor

import (
	"context"
	"crypto/x509"
	"log/slog"
	"net"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/network/tcpproxy"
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
	// CA signed the managers' certificates. If nil, it is that of the first manager to answer.
	CA  *x509.CertPool
	Log *slog.Logger
}

type door struct {
	pool  *pool
	trust *trust
	log   *slog.Logger
	tasks sync.WaitGroup
}

// Run serves until ctx ends, and closes the listener and every connection.
func Run(ctx context.Context, config Config) {
	d := &door{pool: newPool(config.Servers, config.Log), trust: &trust{roots: config.CA, log: config.Log}, log: config.Log}
	defer d.tasks.Wait()
	defer config.Listener.Close()
	d.log.Info("serving", "listen", config.Listener.Addr().String())
	proxy := tcpproxy.Proxy{Choices: d.pool.choices, Hold: hold, Connect: dialTimeout, Log: d.log}
	d.tasks.Go(func() { proxy.Serve(ctx, config.Listener) })
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) {
		for _, added := range d.pool.advance(ctx) {
			d.tasks.Go(func() { d.follow(added) })
		}
	}, tick)
}
