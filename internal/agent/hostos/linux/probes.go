//go:build linux

package linux

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"k8s.io/client-go/transport"

	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// probes ask the node's programs how they are, as the kubelet or, where there is none, as the gateway.
type probes struct{ client *http.Client }

func newProbes(config kubeconf.Config) (*probes, error) {
	identity := protocol.Kubelet
	if config.Node.Self.IsGateway() {
		identity = protocol.Gateway
	}
	security, err := transport.TLSConfigFor(&transport.Config{TLS: transport.TLSConfig{
		CAFile: config.Authority(), CertFile: config.Certificate(identity), KeyFile: config.Key(identity),
	}})
	return &probes{&http.Client{Transport: &http.Transport{TLSClientConfig: security}}}, err
}

func (p *probes) close() { p.client.CloseIdleConnections() }

// get is met by status 200. Its errors stay the same from one try to the next, since they end up in the store.
func (p *probes) get(address string) check {
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return err
		}
		response, err := p.client.Do(request)
		if err != nil {
			return fmt.Errorf("%s does not answer: %w", address, withoutAddresses(err))
		}
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body)
		if response.StatusCode == http.StatusUnauthorized {
			// The connection may be older than the last renewal.
			p.close()
		}
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answers %s", address, response.Status)
		}
		return nil
	}
}

func withoutAddresses(err error) error {
	if inner, ok := errors.AsType[*net.OpError](err); ok {
		return inner.Err
	}
	if inner, ok := errors.AsType[*url.Error](err); ok {
		return inner.Err
	}
	return err
}

func listening(network, address string) check {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}
