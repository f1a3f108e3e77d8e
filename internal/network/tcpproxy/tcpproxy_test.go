package tcpproxy

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var quiet = slog.New(slog.DiscardHandler)

func listen(t *testing.T, serve func(context.Context, net.Listener)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	stop := testenv.Background(func(ctx context.Context) { serve(ctx, listener) })
	t.Cleanup(func() { _ = listener.Close(); stop() })
	return listener.Addr().String()
}

func backend(t *testing.T, attend func(net.Conn)) *Backend {
	return &Backend{Address: listen(t, func(_ context.Context, listener net.Listener) {
		Accept(listener, quiet, func(conn net.Conn) { attend(conn); _ = conn.Close() })
	})}
}

func greet(conn net.Conn) { fmt.Fprint(conn, "hello") }

// connect returns a client of a new proxy.
func connect(t *testing.T, hold time.Duration, choices func(last bool) []*Backend) *net.TCPConn {
	conn, err := net.Dial("tcp", listen(t, Proxy{Choices: choices, Hold: hold, Connect: time.Minute, Log: quiet}.Serve))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return conn.(*net.TCPConn)
}

func only(backends ...*Backend) func(bool) []*Backend {
	return func(bool) []*Backend { return backends }
}

func expect(t *testing.T, client net.Conn, want string) {
	t.Helper()
	if got, err := io.ReadAll(client); string(got) != want || err != nil {
		t.Fatalf("read %q to the end (%v), want %q", got, err, want)
	}
}

func TestAClientThatHasFinishedSendingStillGetsItsAnswer(t *testing.T) {
	client := connect(t, time.Minute, only(backend(t, func(conn net.Conn) {
		question, _ := io.ReadAll(conn)
		fmt.Fprintf(conn, "%s!", question)
	})))
	fmt.Fprint(client, "hello")
	_ = client.CloseWrite()
	expect(t, client, "hello!")
}

func TestAClientCannotKeepAConnectionThatItsBackendClosed(t *testing.T) {
	closing := backend(t, greet)
	expect(t, connect(t, time.Minute, only(closing)), "hello")
	testenv.Until(t, "the proxy has let go", closing.Idle)
}

func TestARefusalIsReportedAndTheNextChoiceTried(t *testing.T) {
	var refused atomic.Bool
	absent := &Backend{Address: "127.0.0.1:0", Refused: func(error) { refused.Store(true) }}
	expect(t, connect(t, time.Minute, only(absent, backend(t, greet))), "hello")
	if !refused.Load() || !absent.Idle() {
		t.Errorf("refusal reported: %t, idle: %t", refused.Load(), absent.Idle())
	}
}

func TestACutEndsAConnectionThatOutlastedTheHold(t *testing.T) {
	echo := backend(t, func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
	client := connect(t, time.Nanosecond, only(echo))
	fmt.Fprint(client, "x")
	if _, err := client.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	echo.Cut()
	expect(t, client, "")
}

func TestAfterTheHoldThereIsOneLastChoice(t *testing.T) {
	fallback := backend(t, greet)
	expect(t, connect(t, time.Millisecond, func(last bool) []*Backend { return map[bool][]*Backend{true: {fallback}}[last] }), "hello")
	expect(t, connect(t, time.Millisecond, only()), "")
}
