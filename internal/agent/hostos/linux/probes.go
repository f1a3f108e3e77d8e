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
	"regexp"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/transport"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// prober asks the node's programs how they are, as the kubelet or, where there is none, as the gateway.
type prober struct {
	mu sync.Mutex
	// client is for the certificate and the CA that madeFor names.
	client  *http.Client
	madeFor string
}

func (p *prober) clientFor(config kubeconf.Config) (*http.Client, error) {
	identity := protocol.Kubelet
	if config.Node.Self.IsGateway() {
		identity = protocol.Gateway
	}
	ca := readLine(config.CA())
	p.mu.Lock()
	defer p.mu.Unlock()
	if wanted := config.Node.Claim + ca; wanted != p.madeFor {
		security, err := transport.TLSConfigFor(&transport.Config{TLS: transport.TLSConfig{
			CAData: []byte(ca), CertFile: config.Certificate(identity), KeyFile: config.Key(identity),
		}})
		if err != nil {
			return nil, err
		}
		p.client, p.madeFor = &http.Client{Transport: &http.Transport{TLSClientConfig: security, IdleConnTimeout: 10 * time.Second}}, wanted
	}
	return p.client, nil
}

func etcdPeerClient(config kubeconf.Config) (*http.Client, error) {
	security, err := etcdTLS(config)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: security, DisableKeepAlives: true}}, err
}

// Watch implements hostos.OS. A real host has to be polled.
func (h *Host) Watch(func(bool)) bool { return false }

// Probe implements hostos.OS. Its errors stay the same from one try to the next, since they end up in the Host's status.
func (h *Host) Probe(ctx context.Context, config kubeconf.Config, probe hostos.Probe) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if probe.Ask != nil {
		return probe.Ask(ctx)
	}
	if network, address, _ := strings.Cut(probe.URL, "://"); network == "tcp" || network == "unix" {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	clientFor := h.prober.clientFor
	if probe.Of == hostos.OfEtcdPeer {
		clientFor = etcdPeerClient
	}
	client, err := clientFor(config)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, probe.URL, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("%s does not answer: %w", probe.URL, withoutAddresses(err))
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	if response.StatusCode == http.StatusUnauthorized {
		// The connection may be older than the last renewal.
		client.CloseIdleConnections()
	}
	if response.StatusCode != http.StatusOK {
		return hostos.Refusal{URL: probe.URL, Status: response.Status, Failed: failedChecks(string(body))}
	}
	return nil
}

var failedCheck = regexp.MustCompile(`(?m)^\[-\]([\w/-]+) failed`)

// failedChecks returns the first three that the page of /readyz or /healthz names. A program that is starting fails dozens.
func failedChecks(page string) (names []string) {
	for _, match := range failedCheck.FindAllStringSubmatch(page, 3) {
		names = append(names, match[1])
	}
	return names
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
