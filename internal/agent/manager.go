package agent

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/protocol"
)

const (
	dialTimeout    = 5 * time.Second
	requestTimeout = time.Minute
)

// keyExchanges are post-quantum like Go's first choice, whose X25519 costs a manager twice as much as P-256.
var keyExchanges = []tls.CurveID{tls.SecP256r1MLKEM768, tls.CurveP256}

// attempts spaces out attempts: from 50 to 200 ms at first, up to between 1 and 4 s. The jitter keeps a fleet from returning in one instant.
var attempts = wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 3, Cap: time.Second, Steps: math.MaxInt}

// refusal is a no that trying again will not change.
type refusal string

func (r refusal) Error() string { return string(r) }

func isRefusal(err error) bool {
	_, ok := errors.AsType[refusal](err)
	return ok
}

// unauthorized is the refusal of the host's certificate or key.
type unauthorized struct{ refusal }

func (u unauthorized) Unwrap() error { return u.refusal }

func isUnauthorized(err error) bool {
	_, ok := errors.AsType[unauthorized](err)
	return ok
}

// credential is what new connections are made with.
type credential struct {
	certificate string
	security    *tls.Config
}

// managerLink reaches whichever manager answers. It implements hostos.Manager.
type managerLink struct {
	// redial is that of the last stream's protocol.Pace.
	redial     atomic.Int64
	servers    *servers
	dial       func(ctx context.Context, network, address string) (net.Conn, error)
	credential atomic.Pointer[credential]
	log        *slog.Logger
	// signer is set while there is a stream to a manager that signs on it.
	signer atomic.Pointer[signer]

	snapshots snapshots
}

func newManagerLink(config Config, id *identity) (*managerLink, error) {
	var saved learned
	if err := readStamped(filepath.Join(config.DataDir, managersFile), &saved); err != nil {
		config.Log.Warn("starting without the managers' addresses that were learned", "error", err)
	}
	m := &managerLink{servers: newServers(id.Servers, saved), dial: config.Dial, log: config.Log}
	return m, m.use(id)
}

// use starts a new session cache, since a resumed session would keep the old certificate.
func (m *managerLink) use(id *identity) error {
	certificate, err := tls.X509KeyPair([]byte(id.Certificate), []byte(id.Key))
	if err != nil {
		return fmt.Errorf("the certificate in %s: %w", IdentityFile, err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(id.CA))
	m.credential.Store(&credential{certificate: id.Certificate, security: &tls.Config{
		Certificates: []tls.Certificate{certificate}, RootCAs: roots, ServerName: protocol.ServerName,
		ClientSessionCache: tls.NewLRUClientSessionCache(1), CurvePreferences: keyExchanges,
	}})
	return nil
}

// request ignores proxy variables: managers are on the site's own network.
// Requests are rare, so no idle connection is kept to cost the manager memory.
func (m *managerLink) request(ctx context.Context, method, path string, body []byte) (content io.ReadCloser, err error) {
	err = m.try(ctx, func(conn *connection) error {
		request, err := http.NewRequestWithContext(ctx, method, conn.server.url+path, bytes.NewReader(body))
		if err != nil {
			return err
		}
		response, err := (&http.Transport{DialTLSContext: conn.dial, DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			return fmt.Errorf("manager %s: %w", conn.server.url, err)
		}
		if response.StatusCode != http.StatusOK {
			defer response.Body.Close()
			return failureOf(response)
		}
		content = response.Body
		return nil
	})
	return content, err
}

func failureOf(response *http.Response) error {
	var status struct{ Message string }
	_ = json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&status)
	message := cmp.Or(status.Message, "the manager answered "+response.Status)
	if response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests {
		return errors.New(message)
	}
	if response.StatusCode == http.StatusUnauthorized {
		return unauthorized{refusal(message)}
	}
	return refusal(message)
}

func exchange[Out, In any](ctx context.Context, m *managerLink, method, path string, in In) (out Out, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	content, err := m.request(ctx, method, path, body)
	if err != nil {
		return out, err
	}
	defer content.Close()
	err = json.NewDecoder(content).Decode(&out)
	return out, err
}

func (m *managerLink) enrolled(ctx context.Context) error {
	_, err := exchange[struct{}](ctx, m, http.MethodGet, protocol.EnrolledPath, struct{}{})
	return err
}

func (m *managerLink) Fetch(ctx context.Context, digest string) (io.ReadCloser, error) {
	return m.request(ctx, http.MethodGet, protocol.FilesPath+digest, nil)
}
