// Package jump is a cluster's SSH jump host. Holders of an authorized key may list the cluster's hosts, reboot them,
// and reach their SSH ports. It has no shell, starts no process and forwards nothing else.
package jump

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/network/tcpproxy"
	"github.com/muster/muster/internal/protocol"
)

const reloadEvery = 200 * time.Millisecond

// Manager is what a jump host may ask of the site's managers.
type Manager interface {
	Hosts(ctx context.Context) ([]protocol.ClusterHost, error)
	Reboot(ctx context.Context, request protocol.Reboot) (protocol.Rebooted, error)
}

// Serve serves as the file at path says until ctx ends. When the file loses a key or a host, the connections
// that depend on it end, and no others. A change that is not valid is logged and ignored.
func Serve(ctx context.Context, listener net.Listener, path string, manager Manager, log *slog.Logger) error {
	return newServer(manager, standardLimits, log).serve(ctx, listener, path)
}

type server struct {
	manager Manager
	limits  limits
	log     *slog.Logger
	tasks   sync.WaitGroup

	handshakes, logins, channels *quota

	content []byte
	current atomic.Pointer[edition]
}

// edition is the settings in force until superseded is closed.
type edition struct {
	*settings
	superseded chan struct{}
}

func newServer(manager Manager, l limits, log *slog.Logger) *server {
	return &server{
		manager: manager, limits: l, log: log,
		handshakes: newQuota(l.total, l.handshakesPerSource), logins: newQuota(l.total, l.loginsPerKey), channels: newQuota(l.total, l.channelsPerLogin),
	}
}

func (s *server) serve(ctx context.Context, listener net.Listener, path string) error {
	defer s.tasks.Wait()
	defer listener.Close()
	if err := s.reload(path); err != nil {
		return err
	}
	s.tasks.Go(func() { tcpproxy.Accept(listener, s.log, func(conn net.Conn) { s.attend(ctx, conn) }) })
	complaint := ""
	wait.UntilWithContext(ctx, func(context.Context) {
		if err := s.reload(path); err == nil {
			complaint = ""
		} else if err.Error() != complaint {
			complaint = err.Error()
			s.log.Error("keeping the previous configuration", "cause", err)
		}
	}, reloadEvery)
	return nil
}

func (s *server) reload(path string) error {
	content, err := os.ReadFile(path)
	if err != nil || s.content != nil && bytes.Equal(content, s.content) {
		return err
	}
	next, err := parse(content)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	s.content = content
	if old := s.current.Swap(&edition{next, make(chan struct{})}); old != nil {
		close(old.superseded)
	}
	s.log.Info("serving", "cluster", next.Cluster, "keys", len(next.keys), "hosts", len(next.Hosts))
	return nil
}

// while returns a context that ends once the settings no longer allow something.
func (s *server) while(ctx context.Context, allowed func(*settings) bool) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	s.tasks.Go(func() {
		defer cancel()
		for now := s.current.Load(); allowed(now.settings); now = s.current.Load() {
			select {
			case <-now.superseded:
			case <-ctx.Done():
				return
			}
		}
	})
	return ctx, cancel
}
