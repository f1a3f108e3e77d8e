package agent

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorilla/websocket"
	"google.golang.org/grpc/test/bufconn"

	"github.com/muster/muster/internal/agent/hostos/simulated"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

const testHeartbeat = 5 * time.Second

// scriptedManager is a manager in memory, whose side of each stream a test plays.
type scriptedManager struct {
	t       *testing.T
	config  Config
	streams chan *websocket.Conn
	// dials counts the agent's connections.
	dials atomic.Int64
}

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// likeTCP has connections that can be read again after a timeout, which net/http relies on when it hands one over.
type likeTCP struct{ net.Listener }

type likeTCPConn struct{ net.Conn }

func (l likeTCP) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return likeTCPConn{conn}, err
}

func (c likeTCPConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if os.IsTimeout(err) {
		err = os.ErrDeadlineExceeded
	}
	return n, err
}

func newScriptedManager(t *testing.T) *scriptedManager {
	pair := pki.NewAuthority("site", time.Now())
	ca := sure(pair.Authority())
	serving, host := sure(ca.Issue(pki.Profile{Name: "m", Serves: []string{protocol.ServerName}, Lifetime: pki.Year}, time.Now())),
		sure(ca.Issue(pki.Profile{Name: "h1", Client: true, Lifetime: pki.Year}, time.Now()))
	m, listener := &scriptedManager{t: t, streams: make(chan *websocket.Conn, 8)}, bufconn.Listen(1<<20)
	m.config = Config{
		DataDir: t.TempDir(), OS: simulated.NewWorld().Host("h1", []netip.Prefix{netip.MustParsePrefix("192.0.2.1/24")}),
		Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
			m.dials.Add(1)
			return listener.DialContext(ctx)
		},
	}
	m.config.complete()
	id := &identity{Format: format, Name: "h1", Servers: []string{"https://m"}, Key: host.Key, Certificate: host.Certificate, CA: pair.Certificate}
	sure(0, id.save(m.config.DataDir))

	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == protocol.CertificatesPath {
			_ = json.NewEncoder(w).Encode(protocol.Certificates{protocol.DNS: "by request"})
		} else if conn, err := new(websocket.Upgrader).Upgrade(w, r, nil); err == nil {
			m.streams <- conn
		}
	})}
	security := &tls.Config{Certificates: []tls.Certificate{sure(tls.X509KeyPair([]byte(serving.Certificate), []byte(serving.Key)))}}
	go func() { _ = server.Serve(tls.NewListener(likeTCP{listener}, security)) }()
	t.Cleanup(func() { _ = server.Close() })
	return m
}

// connect runs an agent's stream alone.
func (m *scriptedManager) connect() *managerLink {
	a := &agent{Config: m.config, status: newStatus(&state{}), manager: sure(newManagerLink(m.config, sure(loadIdentity(m.config))))}
	var running sync.WaitGroup
	running.Go(func() { a.stayConnected(m.t.Context()) })
	m.t.Cleanup(running.Wait)
	return a.manager
}

// accept sends messages on the next stream. Until the stream ends, it answers pings with onPing and signs whatever is asked.
func (m *scriptedManager) accept(onPing func(*websocket.Conn), messages ...protocol.Down) *websocket.Conn {
	conn := <-m.streams
	for _, message := range messages {
		sure(0, conn.WriteJSON(message))
	}
	conn.SetPingHandler(func(string) error { onPing(conn); return nil })
	go func() {
		for up := new(protocol.Up); conn.ReadJSON(up) == nil; up = new(protocol.Up) {
			if up.Sign != nil && up.Sign.Claim == "unanswered" {
				_ = conn.Close()
			} else if up.Sign != nil && up.Sign.Claim != "ignored" {
				_ = conn.WriteJSON(protocol.Down{Signed: &protocol.Signed{Certificates: protocol.Certificates{protocol.DNS: "on the stream"}}})
			}
		}
	}()
	synctest.Wait()
	return conn
}

func pong(conn *websocket.Conn) { _ = conn.WriteControl(websocket.PongMessage, nil, time.Time{}) }

func TestAnAgentKeepsThePaceThatItIsGiven(t *testing.T) {
	for _, pace := range []protocol.Pace{{}, {Ping: 2 * testHeartbeat, Redial: 6 * time.Second}} {
		synctest.Test(t, func(t *testing.T) {
			m, messages := newScriptedManager(t), []protocol.Down{{Welcome: &protocol.Welcome{Heartbeat: testHeartbeat}}, {Pace: &pace}}
			m.connect()
			var pings atomic.Int64
			var frozen atomic.Bool
			answer := func(conn *websocket.Conn) {
				if pings.Add(1); !frozen.Load() {
					pong(conn)
				}
			}
			conn := m.accept(answer, messages...)
			time.Sleep(100 * max(testHeartbeat, pace.Ping))
			if got := pings.Load(); got < 99 || got > 101 || m.dials.Load() != 1 {
				t.Errorf("at %+v it pinged %d times in 100 intervals, and dialled %d times", pace, got, m.dials.Load())
			}

			const firstRetry = 200 * time.Millisecond
			began := time.Now()
			_ = conn.Close()
			m.accept(answer, messages...)
			if took := time.Since(began); took < pace.Redial/3 || took > max(pace.Redial, firstRetry) {
				t.Errorf("at %+v it was back %s after its stream was closed", pace, took)
			}

			frozen.Store(true)
			began = time.Now()
			m.accept(pong, messages...)
			if took := time.Since(began); took > protocol.MissedHeartbeats*testHeartbeat+firstRetry {
				t.Errorf("at %+v it took %s to give up a frozen manager", pace, took)
			}
		})
	}
}

func TestCertificatesNeedNoConnectionOfTheirOwnUnlessTheStreamCannotServe(t *testing.T) {
	for _, c := range []struct {
		signs       bool
		claim, want string
		dials       int64
	}{{true, "c", "on the stream", 1}, {true, "unanswered", "by request", 2}, {true, "ignored", "by request", 2}, {false, "c", "by request", 2}} {
		synctest.Test(t, func(t *testing.T) {
			m := newScriptedManager(t)
			link := m.connect()
			m.accept(pong, protocol.Down{Welcome: &protocol.Welcome{Heartbeat: testHeartbeat, Signs: c.signs}})
			ctx, cancel := context.WithTimeout(t.Context(), 2*requestTimeout)
			defer cancel()
			if got, err := link.Sign(ctx, protocol.CertificateRequest{Claim: c.claim}); got[protocol.DNS] != c.want || m.dials.Load() != c.dials {
				t.Errorf("%+v: got %v, %v, after %d connections", c, got, err, m.dials.Load())
			}
		})
	}
}
