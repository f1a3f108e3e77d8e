package installer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

const requestTimeout = 30 * time.Second

// managers reaches one manager, and after a failure the next.
type managers struct {
	servers   []string
	secret    string
	transport *http.Transport
	current   atomic.Uint32
}

func newManagers(config Config, secret string) *managers {
	m := &managers{servers: config.Servers, secret: secret, transport: &http.Transport{
		DialContext: config.Dial, TLSHandshakeTimeout: requestTimeout, MaxIdleConnsPerHost: 1,
		TLSClientConfig: &tls.Config{
			// The CA is known only by its fingerprint, and the machine's clock may be years off.
			InsecureSkipVerify: true, ServerName: protocol.ServerName,
			VerifyConnection: func(connection tls.ConnectionState) error {
				return pki.VerifyPinnedWithoutClock(connection.PeerCertificates, config.Authority, protocol.ServerName)
			},
		},
	}}
	if config.Dial == nil {
		m.transport.DialContext = (&net.Dialer{Timeout: 5 * time.Second}).DialContext
	}
	m.current.Store(rand.Uint32())
	return m
}

func (m *managers) close() { m.transport.CloseIdleConnections() }

func (m *managers) post(ctx context.Context, report protocol.InstallerReport) (plan protocol.InstallerPlan, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := json.Marshal(report)
	if err != nil {
		return plan, err
	}
	content, err := m.request(ctx, http.MethodPost, protocol.InstallerPath, http.Header{}, body, http.StatusOK)
	if err != nil {
		return plan, err
	}
	defer content.Close()
	err = json.NewDecoder(content).Decode(&plan)
	return plan, err
}

// disk returns the order's disk from an offset on. Reading it fails once a manager has sent nothing for requestTimeout.
func (m *managers) disk(ctx context.Context, from int64) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	stalled := time.AfterFunc(requestTimeout, cancel)
	defer stalled.Stop()
	header := http.Header{protocol.InstallerHeader: {m.secret}, "Range": {fmt.Sprintf("bytes=%d-", from)}}
	content, err := m.request(ctx, http.MethodGet, protocol.InstallerDiskPath, header, nil, http.StatusPartialContent)
	if err != nil {
		cancel()
		return nil, err
	}
	return &watched{content, stalled, cancel}, nil
}

type watched struct {
	io.ReadCloser
	stalled *time.Timer
	cancel  func()
}

func (w *watched) Read(p []byte) (int, error) {
	w.stalled.Reset(requestTimeout)
	defer w.stalled.Stop()
	return w.ReadCloser.Read(p)
}

func (w *watched) Close() error {
	defer w.cancel()
	return w.ReadCloser.Close()
}

func (m *managers) request(ctx context.Context, method, path string, header http.Header, body []byte, want int) (io.ReadCloser, error) {
	current := m.current.Load()
	server := m.servers[current%uint32(len(m.servers))]
	request, err := http.NewRequestWithContext(ctx, method, server+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	response, err := m.transport.RoundTrip(request)
	if err == nil && response.StatusCode == want {
		return response.Body, nil
	}
	m.current.CompareAndSwap(current, current+1)
	if err != nil {
		return nil, fmt.Errorf("manager %s: %w", server, err)
	}
	defer response.Body.Close()
	var status struct{ Message string }
	_ = json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(&status)
	return nil, fmt.Errorf("manager %s: %s", server, cmp.Or(status.Message, response.Status))
}
