// Package peer lets a manager call the other managers of its site.
package peer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
)

// Prefix starts every route that is for managers alone.
const Prefix = api.ActionPrefix + "/peer/"

const connectTimeout = 10 * time.Second

// Client calls Members at the addresses that they advertise.
type Client struct {
	records   *store.Store
	self      string
	transport *http.Transport
}

// New returns the Client of the manager named self.
func New(records *store.Store, self string, credentials *tls.Config) *Client {
	return &Client{records: records, self: self, transport: &http.Transport{
		DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, TLSClientConfig: credentials,
		TLSHandshakeTimeout: connectTimeout, IdleConnTimeout: time.Minute,
	}}
}

// Close closes the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Others returns the Members but for this one.
func (c *Client) Others() []*api.Member {
	var others []*api.Member
	for member := range record.Members.All(c.records.Snapshot()) {
		if member.Name != c.self {
			others = append(others, member)
		}
	}
	return others
}

// Do sends a request and hands a successful answer to read. It gives up when the Member goes, as a frozen one never answers.
func (c *Client) Do(ctx context.Context, to *api.Member, method, path string, body []byte, read func(io.Reader) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		c.awaitDeparture(ctx, to)
	}()
	response, err := c.send(ctx, method, "https://"+to.Status.Address+path, body)
	if err != nil {
		return fmt.Errorf("manager %s does not answer at %s: %w; managers must reach each other at their --advertise", to.Name, to.Status.Address, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		var status struct{ Message string }
		_ = json.NewDecoder(response.Body).Decode(&status)
		return route.Errorf(response.StatusCode, "%s", cmp.Or(status.Message, "manager "+to.Name+" answered "+response.Status))
	}
	return read(response.Body)
}

// send tries once more on a new connection if it is turned away: a kept one may have a certificate of a CA that has been replaced.
func (c *Client) send(ctx context.Context, method, url string, body []byte) (*http.Response, error) {
	for again := true; ; again = false {
		request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		response, err := c.transport.RoundTrip(request)
		if err != nil || response.StatusCode != http.StatusUnauthorized || !again {
			return response, err
		}
		_ = response.Body.Close()
		c.transport.CloseIdleConnections()
	}
}

func (c *Client) awaitDeparture(ctx context.Context, member *api.Member) {
	for {
		view := c.records.Snapshot()
		if now := record.Members.Get(view, member.Name); now == nil || now.UID != member.UID {
			return
		}
		select {
		case <-view.Superseded():
		case <-ctx.Done():
			return
		}
	}
}

// Post calls a route that takes and returns JSON.
func Post[Out, In any](ctx context.Context, c *Client, to *api.Member, path string, in In) (*Out, error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	out := new(Out)
	if err := c.Do(ctx, to, http.MethodPost, path, body, func(r io.Reader) error { return json.NewDecoder(r).Decode(out) }); err != nil {
		return nil, err
	}
	return out, nil
}
