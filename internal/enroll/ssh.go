package enroll

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	loginTimeout = 30 * time.Second
	mostJumps    = 8
)

// SSH logs in to machines as the user's own ssh would. Its fields are what the command line says besides.
type SSH struct {
	// ConfigFile replaces ~/.ssh/config.
	ConfigFile string
	// Identities replace a machine's configured keys, and go before a jump host's.
	Identities []string
	// KnownHosts replaces the configured files of host keys. With AcceptNew, a machine that they lack is added.
	KnownHosts string
	AcceptNew  bool

	// jumps has one login to each jump host, since sshd turns away many at once.
	jumps sync.Map
}

// connect logs in. The connection ends with ctx, and those to jump hosts with run. way names the jump hosts that wait for this one.
func (s *SSH) connect(run, ctx context.Context, l login, way []string) (*ssh.Client, error) {
	signers, release, err := s.signers(l, len(way) > 0)
	if err != nil {
		return nil, err
	}
	defer release()
	known, err := s.knownHosts(l)
	if err != nil {
		return nil, err
	}
	conn, err := s.dial(run, ctx, l, way)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer time.AfterFunc(loginTimeout, func() { _ = conn.Close() }).Stop()
	session, channels, requests, err := ssh.NewClientConn(conn, l.address(), &ssh.ClientConfig{
		User: l.get("user"), Auth: []ssh.AuthMethod{ssh.PublicKeys(signers...)}, HostKeyAlgorithms: known.algorithms(),
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			if err := known.verify(key); err != nil {
				return untrusted{err}
			}
			return nil
		},
	})
	if refusal, ok := errors.AsType[untrusted](err); ok {
		return nil, refusal.error
	} else if proxy, ok := conn.(*proxyConn); ok && err != nil && proxy.complaint() != "" {
		return nil, fmt.Errorf("logging in as %s: %w. Its ProxyCommand says: %s", l.get("user"), err, proxy.complaint())
	} else if err != nil {
		return nil, fmt.Errorf("logging in as %s: %w. Check the user, and name a key that it accepts with --identity", l.get("user"), err)
	}
	return ssh.NewClient(session, channels, requests), nil
}

type untrusted struct{ error }

func (s *SSH) dial(run, ctx context.Context, l login, way []string) (net.Conn, error) {
	dial := new(net.Dialer).DialContext
	if jumps := l.get("proxyjump"); jumps != "" {
		jump, err := s.jumpHost(run, strings.Split(jumps, ","), way)
		if err != nil {
			return nil, err
		}
		dial = jump.DialContext
	} else if command := l.get("proxycommand"); command != "" {
		return startProxy(ctx, l.expand(command, Quote))
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	conn, err := dial(ctx, "tcp", l.address())
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		return nil, fmt.Errorf("the jump host %s does not lead to %s: %s. Check that it allows TCP forwarding, and that the machine is on",
			l.get("proxyjump"), l.address(), printable(refusal.Message))
	} else if err != nil {
		return nil, fmt.Errorf("%w. Check that it is on and runs an SSH server", err)
	}
	return conn, nil
}

// jumpHost returns the login to the last of hops, made through the others. The first may have jump hosts of its own.
func (s *SSH) jumpHost(run context.Context, hops, way []string) (*ssh.Client, error) {
	last, key := hops[len(hops)-1], strings.Join(hops, ",")
	target, err := ParseTarget(strings.TrimPrefix(last, "ssh://"))
	if err != nil {
		return nil, fmt.Errorf("ProxyJump: %w", err)
	}
	if len(way) > mostJumps || slices.Contains(way, key) {
		return nil, fmt.Errorf("the way there leads through %s again. Give that host `ProxyJump none`", last)
	}
	l, err := s.lookUp(run, target, "")
	if err != nil {
		return nil, err
	}
	if len(hops) > 1 {
		l["proxyjump"] = []string{strings.Join(hops[:len(hops)-1], ",")}
	}
	way = append(slices.Clone(way), key)
	// The whole way is found first, so that no two logins can wait for each other.
	if before := l.get("proxyjump"); before != "" {
		if _, err := s.jumpHost(run, strings.Split(before, ","), way); err != nil {
			return nil, err
		}
	}
	once, _ := s.jumps.LoadOrStore(key, sync.OnceValues(func() (*ssh.Client, error) { return s.connect(run, run, l, way) }))
	client, err := once.(func() (*ssh.Client, error))()
	if err != nil {
		return nil, fmt.Errorf("the jump host %s: %w", last, err)
	}
	return client, nil
}

// proxyConn is the standard input and output of a ProxyCommand.
type proxyConn struct {
	net.Conn
	stop   context.CancelFunc
	ended  chan struct{}
	stderr boundedBuffer
}

func startProxy(ctx context.Context, command string) (net.Conn, error) {
	ours, theirs := net.Pipe()
	ctx, stop := context.WithCancel(ctx)
	proxy := &proxyConn{Conn: ours, stop: stop, ended: make(chan struct{})}
	cmd := exec.CommandContext(ctx, "sh", "-c", "exec "+command)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = theirs, &proxy.stderr, time.Second
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		stop()
		return nil, fmt.Errorf("starting its ProxyCommand: %w", err)
	}
	go func() { _, _ = io.Copy(stdin, theirs) }()
	go func() {
		defer close(proxy.ended)
		_ = cmd.Wait()
		_ = theirs.Close()
	}()
	return proxy, nil
}

func (p *proxyConn) Close() error {
	p.stop()
	return p.Conn.Close()
}

// complaint ends the command, and returns what it has printed about that.
func (p *proxyConn) complaint() string {
	_ = p.Close()
	<-p.ended
	return printable(p.stderr.text.String())
}
