package balancer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// watch checks one backend for as long as it is in the pool.
func (b *balancer) watch(ctx context.Context, target *backend) {
	transport := &http.Transport{DialTLSContext: func(ctx context.Context, _, address string) (net.Conn, error) {
		host, _, _ := net.SplitHostPort(address)
		ctx, cancel := context.WithTimeout(ctx, b.timing.answer)
		defer cancel()
		return (&tls.Dialer{Config: &tls.Config{ServerName: host, RootCAs: b.pool.trusted()}}).DialContext(ctx, "tcp", address)
	}}
	defer transport.CloseIdleConnections()
	for !b.pool.release(target) {
		found, cause := b.check(ctx, transport, target.Address)
		if ctx.Err() != nil {
			return
		}
		b.pool.record(target, found, cause)
		b.pause(ctx)
	}
}

// pause waits for the next check, which is due early while no backend is ready.
func (b *balancer) pause(ctx context.Context) {
	start := time.Now()
	for {
		serving, changed := b.pool.serving()
		length := b.timing.eager
		if serving {
			length = b.timing.steady
		}
		select {
		case <-changed:
		case <-time.After(length - time.Since(start)):
			return
		case <-ctx.Done():
			return
		}
	}
}

// check asks for /readyz. While the answer is late it also opens plain connections: a host's kernel accepts those
// however loaded the API server is, which tells a slow backend from one whose host has lost power.
func (b *balancer) check(ctx context.Context, transport http.RoundTripper, address string) (health, error) {
	ctx, cancel := context.WithTimeout(ctx, b.timing.answer)
	defer cancel()
	gone := make(chan error, 1)
	go func() {
		if err := b.awaitSilence(ctx, address); err != nil {
			gone <- err
			cancel()
		}
	}()
	status, err := readyz(ctx, transport, address)
	switch {
	case err == nil && status == http.StatusOK:
		return ready, nil
	case err == nil:
		return unready, fmt.Errorf("/readyz answers %d", status)
	case len(gone) > 0:
		return silent, <-gone
	case errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH):
		return silent, err
	case errors.Is(err, context.DeadlineExceeded):
		return slow, fmt.Errorf("/readyz gave no answer in %s", b.timing.answer)
	default:
		return absent, err
	}
}

// awaitSilence returns why the host no longer answers, or nil once ctx has ended.
func (b *balancer) awaitSilence(ctx context.Context, address string) error {
	end, _ := ctx.Deadline()
	var silence error
	_ = wait.PollUntilContextCancel(ctx, b.timing.suspect, false, func(ctx context.Context) (bool, error) {
		conn, err := (&net.Dialer{Timeout: b.timing.connect}).DialContext(ctx, "tcp", address)
		if err == nil {
			_ = conn.Close()
		} else if ctx.Err() == nil && time.Now().Before(end) && !errors.Is(err, syscall.ECONNREFUSED) {
			silence = err
		}
		return silence != nil, nil
	})
	return silence
}

func readyz(ctx context.Context, transport http.RoundTripper, address string) (status int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address+"/readyz", nil)
	if err != nil {
		return 0, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10)
	return response.StatusCode, nil
}
