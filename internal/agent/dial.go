package agent

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"time"
)

// headStart is how long a server has to itself before the next is dialled too. A frozen manager accepts connections
// and never answers, and waiting it out would have the host judged silent. In a large site a manager is more likely
// to be busy with the other agents, and dialling them all would multiply their work.
func (m *managerLink) headStart() time.Duration {
	return min(time.Second+2*time.Duration(m.redial.Load()), 5*time.Second)
}

// connection is TLS to one server.
type connection struct {
	net.Conn
	server *server
	stop   func() bool
}

func (c *connection) Close() error {
	c.stop()
	return c.Conn.Close()
}

// dial stands in for a dialer, since the connection is already made.
func (c *connection) dial(context.Context, string, string) (net.Conn, error) { return c, nil }

// try calls attempt with a connection to one server after another, until one accepts or refuses.
func (m *managerLink) try(ctx context.Context, attempt func(*connection) error) (err error) {
	for untried := m.servers.inOrder(); len(untried) > 0; {
		var conn *connection
		if conn, err = m.connectToAny(ctx, untried); err != nil {
			return err
		}
		err = attempt(conn)
		m.servers.mark(conn.server, err != nil && !isRefusal(err))
		if err == nil {
			return nil
		}
		if _ = conn.Close(); isRefusal(err) {
			return err
		}
		untried = slices.DeleteFunc(untried, func(s *server) bool { return s == conn.server })
	}
	return err
}

// connectToAny returns the first connection to be made. Those that it overtook count as failed.
func (m *managerLink) connectToAny(ctx context.Context, candidates []*server) (*connection, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type outcome struct {
		conn *connection
		err  error
	}
	outcomes := make(chan outcome)
	var failure error
	for started, ended := 0, 0; ended < len(candidates); {
		var impatient <-chan time.Time
		if started < len(candidates) {
			go func(to *server) {
				conn, err := m.connect(ctx, to)
				select {
				case outcomes <- outcome{conn, err}:
				case <-ctx.Done():
					if err == nil {
						_ = conn.Close()
					}
				}
			}(candidates[started])
			started, impatient = started+1, time.After(m.headStart())
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-impatient:
		case o := <-outcomes:
			if o.err == nil {
				for _, overtaken := range candidates[:slices.Index(candidates, o.conn.server)] {
					m.servers.mark(overtaken, true)
				}
				return o.conn, nil
			}
			if ended++; !isRefusal(failure) {
				failure = o.err
			}
		}
	}
	return nil, failure
}

func (m *managerLink) connect(ctx context.Context, to *server) (*connection, error) {
	// With nobody else to try, this is how long a manager that has come back goes unnoticed.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout/4)
	defer cancel()
	parsed, err := url.Parse(to.url)
	if err != nil {
		return nil, err
	}
	address := parsed.Host
	if parsed.Port() == "" {
		address = net.JoinHostPort(parsed.Hostname(), "443")
	}
	plain, err := m.dial(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("manager %s: %w", to.url, err)
	}
	secured := tls.Client(plain, m.credential.Load().security)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = plain.Close()
		return nil, fmt.Errorf("manager %s: %w", to.url, blameClock(err))
	}
	return &connection{Conn: secured, server: to, stop: context.AfterFunc(to.listed, func() { _ = plain.Close() })}, nil
}

// blameClock explains a certificate that is out of its time. It leaves out the present time, with which each attempt would be logged as news.
func blameClock(err error) error {
	invalid, is := errors.AsType[x509.CertificateInvalidError](err)
	if !is || invalid.Reason != x509.Expired {
		return err
	}
	invalid.Detail = fmt.Sprintf("it is valid from %s to %s", invalid.Cert.NotBefore.Format(time.RFC3339), invalid.Cert.NotAfter.Format(time.RFC3339))
	return fmt.Errorf("%w, and this host has the date %s; check this host's clock, and then the manager's", invalid, time.Now().UTC().Format(time.DateOnly))
}
