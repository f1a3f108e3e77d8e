package fleet

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/gorilla/websocket"

	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

var upgrader = websocket.Upgrader{ReadBufferSize: 1024, WriteBufferSize: 8192, WriteBufferPool: &sync.Pool{}, HandshakeTimeout: 30 * time.Second}

func (f *Fleet) Stream(w http.ResponseWriter, r *http.Request) {
	if f.cutOff.Load() {
		route.Fail(w, route.Errorf(http.StatusServiceUnavailable, "manager %s is cut off from the store", f.Name))
		return
	}
	identity, err := f.Site.Agent(r)
	if err != nil {
		f.noteStranger(r)
		route.Fail(w, err)
		return
	}
	conn, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return
	}
	// Returning frees the HTTP server's buffers and the stack that the handshake grew.
	go f.serve(identity, auth.TermsOf(r), protocol.NewStream[protocol.SizedUp, protocol.Down](conn, protocol.MaxUpBytes, protocol.MissedHeartbeats*f.Heartbeat))
}

func (f *Fleet) serve(identity *record.Identity, terms auth.AgentTerms, stream *protocol.Stream[protocol.SizedUp, protocol.Down]) {
	defer stream.Close()
	first, err := stream.Receive()
	if err != nil || first.Hello == nil {
		return
	}
	s := newSession(identity, first.Hello.Instance, stream)
	s.terms, s.renews = terms, first.Hello.Renews
	s.skew.Store(int64(time.Until(first.Hello.Clock)))
	s.versionSkew = protocol.VersionSkew(f.Version, boundName(first.Hello.Version))
	stream.OnClock(func(clock time.Time) { f.setSkew(s, time.Until(clock)) })
	if why := f.isClone(identity, first.Hello); why != "" {
		f.refuseClone(s, why)
		return
	}
	f.attach(s)
	defer f.detach(s)
	if err := f.takeLink(s); err != nil {
		return
	}

	// The stream is attached by now, so each change is either in this snapshot or is offered to it.
	view := f.Store.Snapshot()
	if !s.isEnrolled(view) || !f.holdsLink(view, s.host) || f.stopped.Load() || f.cutOff.Load() {
		return
	}
	stream.Send(protocol.Down{Welcome: &protocol.Welcome{Heartbeat: f.Heartbeat, VersionSkew: s.versionSkew}})
	f.tellManagers(s)
	f.replanHost(view, s.host)
	for {
		message, err := stream.Receive()
		switch {
		case err != nil:
			return
		case message.Report != nil:
			if !f.paces.await(f.Store.Snapshot(), s.host, message.Size, s.closed) {
				return
			}
			f.setReport(s, s.denials.judge(f, s.host, s.noteSkew(boundReport(unmarkSnapshotOrder(message.Report)))))
		case message.Reply != nil:
			s.deliver(message.Reply)
		}
	}
}

// isClone says why a stream with a host's key is not from that host, or returns "".
func (f *Fleet) isClone(identity *record.Identity, hello *protocol.Hello) string {
	if why := identity.Hardware.Differs(hello.Hardware); why != "" {
		return why
	}
	link := record.Links.Get(f.Store.Snapshot(), identity.Name)
	if link == nil || link.Instance == hello.Instance {
		return ""
	}
	// The old stream is either the remains of a reboot or a live twin. Only a live one answers.
	ctx, cancel := context.WithTimeout(context.Background(), min(f.Heartbeat, 2*time.Second))
	defer cancel()
	if _, err := f.callVia(ctx, link, protocol.Call{}); err != nil {
		return ""
	}
	return "the enrolled agent is connected at this moment"
}

func (f *Fleet) refuseClone(s *session, why string) {
	message := fmt.Sprintf("refused a machine that has the key of host %q but is not that host: %s. "+
		"If its disk is a copy, run `muster agent uninstall` on the copy and enrol it under its own name", s.host, why)
	f.Log.Warn(message)
	s.stream.Send(protocol.Down{Refusal: message})
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	_ = f.Store.Update(ctx, func(tx *store.Tx) error {
		if host := record.Hosts.Get(tx, s.host); host != nil {
			return record.AddEvent(tx, "Host", host, record.Event{Warning: true, Reason: "CloneRefused", Message: message})
		}
		return nil
	})
}

func (f *Fleet) attach(s *session) {
	f.mu.Lock()
	old := f.hosts[s.host]
	f.hosts[s.host] = &link{session: s, silentAt: f.graceEnd()}
	if old != nil && old.awaited {
		f.lastArrival = time.Now()
	}
	f.mu.Unlock()
	if old != nil && old.session != nil {
		go old.session.close()
	}
}

// detach leaves a host time to come back: its agent may be restarting, or this manager may have been the one that stalled.
func (f *Fleet) detach(s *session) {
	close(s.ended)
	f.mu.Lock()
	if l := f.hosts[s.host]; l != nil && l.session == s {
		*l = link{silentAt: time.Now().Add(2 * f.Heartbeat)}
		if !s.linked.Load() || !f.holdsLink(f.Store.Snapshot(), s.host) {
			delete(f.hosts, s.host)
		}
	}
	f.mu.Unlock()
	f.changed(s.host)
}

func (f *Fleet) setReport(s *session, report *protocol.Report) {
	f.mu.Lock()
	if l := f.hosts[s.host]; l != nil && l.session == s {
		l.report = report
	}
	f.mu.Unlock()
	f.changed(s.host)
}

func (f *Fleet) setSkew(s *session, skew time.Duration) {
	if old := time.Duration(s.skew.Swap(int64(skew))); protocol.ClockProblem(old) != protocol.ClockProblem(skew) {
		f.changed(s.host)
	}
}
