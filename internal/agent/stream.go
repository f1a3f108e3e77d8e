package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/protocol"
)

type stream = protocol.Stream[protocol.Down, protocol.Up]

var (
	errDetour  = errors.New("the managers can be dialled directly")
	errRenewed = errors.New("the host has a new certificate")
)

// afterRefusal is the least time before a manager that has said no is asked again.
const afterRefusal = 5 * time.Second

func (a *agent) stayConnected(ctx context.Context) {
	var (
		last  string
		pause time.Duration
	)
	retry := attempts
	_ = wait.DelayFunc(func() time.Duration { return pause }).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		welcomed, err := a.converse(ctx)
		if ctx.Err() != nil {
			return true, nil
		}
		if welcomed {
			retry, last = attempts, ""
		}
		dialing, _ := errors.AsType[*net.OpError](err)
		if isUnauthorized(err) {
			// The certificate may have expired, or lost its CA, while the host was off.
			if failure := a.refresh(ctx); failure == nil {
				err = errRenewed
			} else if !isRefusal(failure) {
				err = fmt.Errorf("renewing the host's certificate: %w", failure)
			}
		} else if !welcomed && (dialing == nil || dialing.Op != "dial") {
			a.reload()
		}
		planned := errors.Is(err, errRenewed) || errors.Is(err, errDetour)
		if !planned && err.Error() != last {
			last = err.Error()
			a.Log.Warn("no stream to a manager; the host carries on, and the agent keeps trying", "error", err)
		}
		timeout, _ := errors.AsType[net.Error](err)
		switch pause = retry.Step(); {
		case welcomed && errors.Is(err, errRenewed):
			pause = 0
		case isRefusal(err) && !a.presentEscrow(ctx):
			pause = wait.Jitter(afterRefusal, 3)
		case !planned && (timeout == nil || !timeout.Timeout()):
			// A manager that ends loses all its streams in one moment, and needs its processors to start again.
			// Timeouts come spread out as it is, and have used up the host's time.
			pause = max(pause, wait.Jitter(time.Duration(a.manager.redial.Load())/3, 2))
		}
		return false, nil
	})
}

// converse holds one stream until it breaks.
func (a *agent) converse(ctx context.Context) (welcomed bool, _ error) {
	s, via, err := a.manager.openStream(ctx)
	if err != nil {
		return false, err
	}
	defer a.manager.servers.mark(via, true)
	var renewals sync.WaitGroup
	defer renewals.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	context.AfterFunc(ctx, s.Close)

	var upgrade preparation
	defer upgrade.stop()

	signing := &signer{stream: s, ended: ctx.Done(), waiting: make(chan chan *protocol.Signed, 1)}
	defer a.manager.signer.Store(nil)
	var heartbeat time.Duration
	var betweenPings atomic.Int64

	s.Send(protocol.Up{Hello: &protocol.Hello{Instance: a.instance, Hardware: a.OS.Hardware(), Clock: time.Now(), Version: a.OS.Facts().AgentVersion, Renews: true}})
	for {
		message, err := s.Receive()
		switch {
		case err != nil:
			return welcomed, cmp.Or(context.Cause(ctx), err)
		case message.Refusal != "":
			return false, refusal(message.Refusal)
		case message.Welcome != nil && !welcomed:
			welcomed = true
			a.manager.redial.Store(0)
			heartbeat = max(message.Welcome.Heartbeat, 10*time.Millisecond)
			s.SetSilence(protocol.MissedHeartbeats * heartbeat)
			betweenPings.Store(int64(heartbeat))
			if message.Welcome.Signs {
				a.manager.signer.Store(signing)
			}
			a.Log.Info("connected to a manager", "server", via.url)
			a.welcomed(message.Welcome.VersionSkew)
			go a.keepReporting(ctx, s, &betweenPings, a.escrow())
		case message.Pace != nil:
			a.manager.redial.Store(int64(message.Pace.Redial))
			betweenPings.Store(int64(max(heartbeat, message.Pace.Ping)))
		case message.Signed != nil:
			signing.deliver(message.Signed)
		case len(message.Managers) > 0:
			if err := writeJSON(filepath.Join(a.DataDir, managersFile), a.manager.servers.learn(message.Managers)); err != nil {
				a.Log.Warn("cannot save the managers' addresses", "error", err)
			}
			if a.manager.servers.isDetour(via) {
				return welcomed, errDetour
			}
		case message.Plan != nil:
			select {
			case <-a.plans:
			default:
			}
			a.plans <- *message.Plan
			upgrade.follow(ctx, a, message.Plan.Upgrade)
		case message.Escrow != nil:
			a.keepEscrow(*message.Escrow)
		case message.Renew:
			renewals.Go(func() {
				if err := a.refresh(ctx); err == nil {
					cancel(errRenewed)
				} else if ctx.Err() == nil {
					a.Log.Warn("cannot renew the host's certificate; the manager will ask again", "error", err)
				}
			})
		case message.Call != nil:
			go func() { s.Send(protocol.Up{Reply: a.answer(ctx, message.Call)}) }()
		}
	}
}

func (m *managerLink) openStream(ctx context.Context) (s *stream, via *server, err error) {
	err = m.try(ctx, func(secured *connection) error {
		via = secured.server
		// The dialer heeds only the context's deadline, which would keep a stopping agent waiting for a silent manager.
		defer context.AfterFunc(ctx, func() { _ = secured.Close() })()
		dialer := websocket.Dialer{NetDialTLSContext: secured.dial, HandshakeTimeout: requestTimeout / 2, ReadBufferSize: 1024, WriteBufferSize: 2048}
		conn, response, err := dialer.DialContext(ctx, "wss"+strings.TrimPrefix(via.url, "https")+protocol.StreamPath, nil)
		if response != nil {
			defer response.Body.Close()
		}
		switch {
		case err != nil && response != nil:
			return failureOf(response)
		case err != nil:
			return fmt.Errorf("manager %s: %w", via.url, err)
		}
		s = protocol.NewStream[protocol.Down, protocol.Up](conn, protocol.MaxDownBytes, requestTimeout/2)
		return nil
	})
	return s, via, err
}

func (a *agent) keepReporting(ctx context.Context, s *stream, betweenPings *atomic.Int64, kept *protocol.Escrow) {
	if kept != nil {
		kept.Sealed = nil
	}
	nextPing := func() time.Duration { return untilPing(time.Now(), time.Duration(betweenPings.Load())) }
	ping := time.NewTimer(nextPing())
	defer ping.Stop()
	for {
		report, changed := a.status.current()
		s.Send(protocol.Up{Report: withEscrow(report, kept)})
		for waiting := true; waiting; {
			select {
			case <-ctx.Done():
				return
			case <-ping.C:
				s.Ping()
				ping.Reset(nextPing())
			case <-changed:
				waiting = false
			}
		}
	}
}

// untilPing brings the next ping forward to a mark on the clock, of which there are five to an interval. Hosts whose
// clocks agree then ping in bursts, and waking up costs a manager more than answering does.
func untilPing(now time.Time, interval time.Duration) time.Duration {
	return now.Add(interval).Truncate(interval / 5).Sub(now)
}

func (a *agent) answer(ctx context.Context, call *protocol.Call) *protocol.Reply {
	reply := &protocol.Reply{ID: call.ID}
	switch {
	case call.Checks:
		reply.Checks = a.inspect(ctx)
	case call.Addresses != nil:
		var err error
		if reply.Addresses, err = presentAddresses(a.OS, *call.Addresses); err != nil {
			reply.Error = err.Error()
		}
	case call.Escrow != nil:
		reply.Escrow = a.escrowPage(call.Escrow.Offset)
	case call.Logs != nil:
		var err error
		if reply.Logs, err = a.OS.Logs(call.Logs.Program, call.Logs.Lines); err != nil {
			reply.Error = err.Error()
		}
	}
	return reply
}
