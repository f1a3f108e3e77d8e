package balancer

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var quick = timing{
	reload: 10 * time.Millisecond, eager: 5 * time.Millisecond, steady: 20 * time.Millisecond,
	suspect: 50 * time.Millisecond, connect: time.Second, answer: 2 * time.Second, hold: time.Minute,
}

// server stands for an API server. It answers all but /readyz with its name.
type server struct {
	*httptest.Server
	address string
	// readyz is the status to answer checks with; zero leaves them unanswered.
	readyz, checks atomic.Int32
}

func newServer(t *testing.T, name string, readyz int32) *server {
	s := &server{}
	s.readyz.Store(readyz)
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/readyz" {
			fmt.Fprint(w, name)
			return
		}
		s.checks.Add(1)
		if status := s.readyz.Load(); status != 0 {
			w.WriteHeader(int(status))
		} else {
			<-r.Context().Done()
		}
	}))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	t.Cleanup(s.Close)
	s.address = s.Listener.Addr().String()
	return s
}

// awaitVerdict returns once the balancer has finished a check that began after the call.
func (s *server) awaitVerdict(t *testing.T) {
	t.Helper()
	seen := s.checks.Load()
	testenv.Until(t, "there were two more checks", func() bool { return s.checks.Load() >= seen+2 })
}

// subject is a running balancer.
type subject struct {
	Config
	t     *testing.T
	path  string
	roots *x509.CertPool
	log   *testenv.Log
}

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// start runs a balancer that prefers the first server.
func start(t *testing.T, patience timing, servers ...*server) *subject {
	dir := t.TempDir()
	s := &subject{t: t, path: filepath.Join(dir, "balancer.json"), roots: x509.NewCertPool(), log: testenv.NewLog(t)}
	s.Config = Config{Listen: freeAddress(t), Prefer: servers[0].address, CAFile: filepath.Join(dir, "ca.crt")}
	for _, backend := range servers {
		s.Backends = append(s.Backends, backend.address)
	}
	s.roots.AddCert(servers[0].Certificate())
	must(t, os.WriteFile(s.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: servers[0].Certificate().Raw}), 0o644))
	must(t, s.Write(s.path))
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- run(ctx, s.path, patience, s.log.Logger) }()
	t.Cleanup(func() {
		stop()
		must(t, <-done)
	})
	s.log.Await("balancing")
	return s
}

type client struct{ *tls.Conn }

func (s *subject) connect() client {
	conn, err := net.Dial("tcp", s.Listen)
	must(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	must(s.t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	return client{tls.Client(conn, &tls.Config{RootCAs: s.roots, ServerName: "127.0.0.1"})}
}

// ask returns the name of the server at the other end, or what went wrong.
func (c client) ask() string {
	fmt.Fprint(c, "GET / HTTP/1.1\r\nHost: api\r\n\r\n")
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	name, _ := io.ReadAll(response.Body)
	return string(name)
}

func (c client) expect(t *testing.T, want string) client {
	t.Helper()
	if got := c.ask(); got != want {
		t.Fatalf("got %q, want an answer from %s", got, want)
	}
	return c
}

func (c client) expectClosed(t *testing.T) {
	t.Helper()
	if _, err := c.Read(make([]byte, 1)); err == nil || os.IsTimeout(err) {
		t.Fatalf("the connection is still open: %v", err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestClientsAreHeldUntilABackendIsReady(t *testing.T) {
	t.Parallel()
	starting, other := newServer(t, "starting", 500), newServer(t, "other", 500)
	early := start(t, quick, starting, other).connect()
	answer := make(chan string)
	go func() { answer <- early.ask() }()
	starting.awaitVerdict(t)
	other.readyz.Store(200)
	if got := <-answer; got != "other" {
		t.Errorf("got %q, want the backend that became ready", got)
	}
}

func TestAfterTheHoldAnUnreadyBackendIsBetterThanNone(t *testing.T) {
	t.Parallel()
	impatient, ailing := quick, newServer(t, "ailing", 500)
	impatient.hold = 50 * time.Millisecond
	s := start(t, impatient, ailing)
	ailing.awaitVerdict(t)
	s.connect().expect(t, "ailing")
	ailing.Close()
	s.connect().expectClosed(t)
}

func TestTheLocalBackendIsPreferredWhileItIsReady(t *testing.T) {
	t.Parallel()
	local, remote := newServer(t, "local", 200), newServer(t, "remote", 200)
	s := start(t, quick, local, remote)
	local.awaitVerdict(t)
	remote.awaitVerdict(t)
	for range 10 {
		s.connect().expect(t, "local")
	}
	old := s.connect().expect(t, "local")
	local.readyz.Store(500)
	local.awaitVerdict(t)
	s.connect().expect(t, "remote")
	old.expect(t, "local")
}

func TestARefusedConnectionGoesToTheNextBackend(t *testing.T) {
	t.Parallel()
	unaware, local, remote := quick, newServer(t, "local", 200), newServer(t, "remote", 200)
	unaware.steady = time.Hour
	s := start(t, unaware, local, remote)
	s.log.Await(`ready" address=` + local.address)
	local.Close()
	s.connect().expect(t, "remote")
}

func TestASlowBackendKeepsItsClientsUntilThereIsABetterOne(t *testing.T) {
	t.Parallel()
	loaded, other := newServer(t, "loaded", 200), newServer(t, "other", 500)
	s := start(t, quick, loaded, other)
	old := s.connect().expect(t, "loaded")
	loaded.readyz.Store(0)
	s.log.Await("backend is slow")
	old.expect(t, "loaded")
	s.connect().expect(t, "loaded")

	other.readyz.Store(200)
	old.expectClosed(t)
	s.connect().expect(t, "other")
}

func TestABackendMustShowACertificateForItsAddress(t *testing.T) {
	t.Parallel()
	misnamed := newServer(t, "misnamed", 200)
	misnamed.address = strings.Replace(misnamed.address, "127.0.0.1", "localhost", 1)
	start(t, quick, misnamed).log.Await("failed to verify certificate")
	if misnamed.checks.Load() > 0 {
		t.Error("it was asked for its health")
	}
}

func TestChangesToTheFileDropNoConnection(t *testing.T) {
	t.Parallel()
	first, second := newServer(t, "first", 200), newServer(t, "second", 200)
	s := start(t, quick, first)
	old := s.connect().expect(t, "first")

	must(t, os.WriteFile(s.path, []byte(`{"format": 2}`), 0o644))
	s.log.Await("has format 2")
	s.connect().expect(t, "first")

	s.Listen, s.Backends = freeAddress(t), []string{second.address}
	must(t, s.Write(s.path))
	second.awaitVerdict(t)
	s.connect().expect(t, "second")
	old.expect(t, "first")
}

func TestABadFileIsRefusedWithAllItsFaults(t *testing.T) {
	path := filepath.Join(t.TempDir(), "balancer.json")
	must(t, Config{Listen: "7445", Backends: []string{"127.0.0.1:1", "h2"}, CAFile: path + ".missing"}.Write(path))
	err := Run(t.Context(), path, slog.New(slog.DiscardHandler))
	for _, want := range []string{path, `listen: "7445"`, `backends[1]: "h2"`, "authorityFile"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %s in: %v", want, err)
		}
	}
}
