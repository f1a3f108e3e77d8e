// Package etcd is the steward's work on its cluster's etcd: it reports the members, changes them as ordered, makes room, and takes
// snapshots. It needs no API server, so it also sees a cluster that has lost its quorum.
package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/netip"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/protocol"
)

const (
	steadyInterval = 3 * time.Second
	eagerInterval  = 250 * time.Millisecond
	probeTimeout   = 2 * time.Second
	changeTimeout  = 10 * time.Second
	// patience is how long an order may fail before that is reported. etcd refuses changes for five seconds after any member connects.
	patience = 20 * time.Second
)

// Config is what Run works with.
type Config struct {
	Node *protocol.Node
	TLS  *tls.Config
	// Send is SendSnapshot of hostos.Manager.
	Send   func(name string, write func(context.Context, io.Writer) error) (problem string)
	Report func(protocol.EtcdReport)
	Upkeep *Upkeep
}

type steward struct {
	Config
	orders protocol.Orders
	// conns are by host, for every control-plane host.
	conns map[string]*grpc.ClientConn
	// wasHealthy lets a member miss one probe.
	wasHealthy map[uint64]bool
	// fenced is set once the orders have been compared with the newest that etcd knows of.
	fenced bool
	// isBeingRead is set while a snapshot is on its way.
	isBeingRead atomic.Bool
}

func connect(config Config) (*steward, error) {
	s := &steward{Config: config, conns: map[string]*grpc.ClientConn{}, wasHealthy: map[uint64]bool{}}
	for _, peer := range s.Node.Peers {
		if !peer.IsControlPlane() {
			continue
		}
		conn, err := grpc.NewClient("passthrough:///"+netip.AddrPortFrom(peer.Address(), protocol.EtcdClientPort).String(),
			grpc.WithTransportCredentials(credentials.NewTLS(s.TLS)), grpc.WithNoProxy(),
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: eagerInterval, Multiplier: 1.5, MaxDelay: time.Second}, MinConnectTimeout: changeTimeout}))
		if err != nil {
			s.close()
			return nil, err
		}
		s.conns[peer.Name] = conn
	}
	return s, nil
}

func (s *steward) close() {
	for _, conn := range s.conns {
		_ = conn.Close()
	}
}

// MayStop returns an error while a host's member is needed for a majority. An only member may always stop.
// It is the last check before a restart, which the manager ordered on an older report.
func MayStop(ctx context.Context, node *protocol.Node, security *tls.Config) error {
	s, err := connect(Config{Node: node, TLS: security})
	if err != nil {
		return err
	}
	defer s.close()
	found := s.survey(ctx)
	self := found.on(node.Self.Name)
	if self == nil || !self.answers || self.Learner {
		return ctx.Err()
	}
	if rest, answering := found.votersBut(self); len(rest) > 0 && 2*len(answering) <= len(rest)+1 {
		return errors.New("etcd would lack a majority without this member, so it waits for the others to be healthy")
	}
	return nil
}

// HasServed reports whether the other members know this host's as one that has served. If so, it must not start without its data.
func HasServed(ctx context.Context, node *protocol.Node, security *tls.Config) (bool, error) {
	s, err := connect(Config{Node: node, TLS: security})
	if err != nil {
		return false, err
	}
	defer s.close()
	found := s.survey(ctx)
	if found == nil {
		return false, errors.New("it has no data, and no other member answers")
	}
	self := found.on(node.Self.Name)
	return self != nil && self.started, nil
}

// Run works until ctx ends.
func Run(ctx context.Context, config Config) error {
	s, err := connect(config)
	if err != nil {
		return err
	}
	defer s.close()
	s.orders = config.Node.Steward.Orders

	// Making room may take minutes, in which the members must still be watched.
	surveys := make(chan members)
	return supervisor.Together(ctx, func(ctx context.Context) error {
		for {
			select {
			case found := <-surveys:
				s.Upkeep.tend(ctx, s, found)
			case <-ctx.Done():
				return nil
			}
		}
	}, func(ctx context.Context) error {
		s.watch(ctx, surveys)
		return nil
	})
}

// watch follows the orders and reports, and offers each survey to whoever waits for one.
func (s *steward) watch(ctx context.Context, surveys chan<- members) {
	began, lastFine, delay := time.Now(), time.Now(), steadyInterval
	_ = wait.DelayFunc(func() time.Duration { return delay }).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		var snapshotProblem string
		if s.orders.Snapshot != "" {
			snapshotProblem = s.Send(s.orders.Snapshot, s.writeSnapshot)
			s.isBeingRead.Store(snapshotProblem == "")
		}
		found := s.survey(ctx)
		s.forgive(found)
		report := found.report()
		report.Space = s.Upkeep.space(found)
		acted, err := s.follow(ctx, found)
		if !acted {
			select {
			case surveys <- found:
			default:
			}
		}
		if err == nil {
			lastFine = time.Now()
		} else if time.Since(lastFine) > patience {
			report.Problem = err.Error()
		}
		if report.SnapshotProblem = snapshotProblem; ctx.Err() == nil {
			s.Report(report)
		}
		delay = steadyInterval
		if (acted || err != nil || !found.isWhole()) && time.Since(began) < time.Minute {
			delay = eagerInterval
		}
		return false, nil
	})
}
