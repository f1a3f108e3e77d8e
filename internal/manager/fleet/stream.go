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

// The read buffer is kept for as long as the stream, and is only for pings: a longer message is read past it.
var upgrader = websocket.Upgrader{ReadBufferSize: 128, WriteBufferSize: 16 << 10, WriteBufferPool: &sync.Pool{}, HandshakeTimeout: 30 * time.Second}

// Audit records a request that came on a stream, as the POST to path that it stands for.
type Audit func(path string, began time.Time, code int)

type auditKey struct{}

// WithAudit returns the context that Stream's request must have.
func WithAudit(ctx context.Context, audit Audit) context.Context {
	return context.WithValue(ctx, auditKey{}, audit)
}

// Stream serves protocol.StreamPath.
func (f *Fleet) Stream(w http.ResponseWriter, r *http.Request) {
	// After a jump of the clock an agent is turned away only once it has said what time it has.
	if f.cutOff.Load() && f.Clock.Check() == nil {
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
	s := &session{host: identity.Name, key: identity.Key, terms: auth.TermsOf(r), audit: r.Context().Value(auditKey{}).(Audit), closed: make(chan struct{})}
	// The TLS connection shares this list and has no more use for it. It would keep 3 KB for as long as the stream lasts.
	clear(r.TLS.PeerCertificates)
	// Returning frees the HTTP server's buffers and the stack that the handshake grew.
	go f.open(s, conn, identity)
}

func (f *Fleet) open(s *session, conn *websocket.Conn, identity *record.Identity) {
	s.stream = protocol.NewStream[protocol.SizedUp, protocol.Down](conn, protocol.MaxUpBytes, protocol.MissedHeartbeats*f.Heartbeat)
	if f.contain(func() bool { return f.greet(s, identity) }) {
		f.attach(s)
		f.serve(s, (*Fleet).welcome)
	} else {
		s.close()
	}
}

// serve takes one step of a session, and leaves the next to a new goroutine. Decoding and planning grow a stack
// to eight times what waiting needs, and a manager has thousands that wait.
func (f *Fleet) serve(s *session, step func(*Fleet, *session) (more bool)) {
	if f.contain(func() bool { return step(f, s) }) {
		go f.serve(s, (*Fleet).receive)
	} else {
		f.detach(s)
	}
}

// greet reads the Hello, and reports whether the agent is the host's.
func (f *Fleet) greet(s *session, identity *record.Identity) bool {
	first, err := s.stream.Receive()
	if err != nil || first.Hello == nil {
		return false
	}
	if f.Clock.Heard(s.host, first.Hello.Clock); f.cutOff.Load() {
		return false
	}
	s.instance, s.renews = boundName(first.Hello.Instance), first.Hello.Renews
	s.skew.Store(int64(time.Until(first.Hello.Clock)))
	s.versionSkew = protocol.VersionSkew(f.Version, boundName(first.Hello.Version))
	s.stream.AnswerPings(func(clock time.Time) { f.pinged(s, clock) })
	why := f.isClone(identity, first.Hello)
	if why != "" {
		f.refuseClone(s, why)
	}
	return why == ""
}

func (f *Fleet) welcome(s *session) bool {
	if f.takeLink(s) != nil {
		return false
	}
	view := f.Store.Snapshot()
	if !s.isEnrolled(view) || !f.holdsLink(view, s.host) || f.stopped.Load() || f.cutOff.Load() {
		return false
	}
	s.stream.Send(protocol.Down{Welcome: &protocol.Welcome{Heartbeat: f.Heartbeat, VersionSkew: s.versionSkew, Signs: true}})
	s.since.Store(view.Revision())

	// From here on, each change is either in what is read next or is offered to the session.
	f.tellManagers(s)
	f.heard(s)
	f.replans.Add(subject{host: s.host})
	if holder, claim := record.HolderOf(f.Store.Snapshot(), s.host); claim != nil && claim.IsControlPlane() {
		f.seals.add(holder.Name)
	}
	return true
}

func (f *Fleet) receive(s *session) bool {
	message, err := s.stream.Receive()
	return err == nil && f.take(s, &message)
}

func (f *Fleet) take(s *session, message *protocol.SizedUp) bool {
	switch f.heard(s); {
	case message.Report != nil:
		if !f.paces.await(f.Store.Snapshot(), s.host, message.Size, s.closed) {
			return false
		}
		f.setReport(s, s.denials.judge(f, s.host, s.noteSkew(boundReport(unmarkSnapshotOrder(message.Report)))))
	case message.Reply != nil:
		s.deliver(message.Reply)
	case message.Sign != nil:
		if !f.paces.await(f.Store.Snapshot(), s.host, message.Size, s.closed) || s.signing.Swap(true) {
			return false
		}
		// Signing waits for the store, and pings must be answered meanwhile.
		go func() {
			if !f.contain(func() bool { f.signOnStream(s, message.Sign); return true }) {
				s.close()
			}
		}()
	}
	return true
}

// isClone says why a stream with a host's key is not from that host, or returns "".
func (f *Fleet) isClone(identity *record.Identity, hello *protocol.Hello) string {
	if why := identity.Hardware.Differs(hello.Hardware); why != "" {
		return why
	}
	link := record.Links.Get(f.Store.Snapshot(), identity.Name)
	if link == nil || link.Instance == boundName(hello.Instance) {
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
