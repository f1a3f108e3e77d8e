package jump

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	keyExtension = "key"
	// mostKeysTried leaves room for an ssh-agent that holds many.
	mostKeysTried = 20
)

// login is one authenticated connection.
type login struct {
	*server
	// key is the fingerprint of the key that it proved.
	key string
	log *slog.Logger
}

func (s *server) attend(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	source := sourceOf(conn)
	if !s.handshakes.take(source) {
		return
	}
	_ = conn.SetDeadline(time.Now().Add(s.limits.patience))
	secured, channels, requests, err := ssh.NewServerConn(conn, s.sshConfig())
	s.handshakes.release(source)
	if err != nil {
		// Health checks and port scans would fill the log.
		s.log.Debug("no login", "from", conn.RemoteAddr(), "cause", err)
		return
	}
	_ = conn.SetDeadline(time.Time{})
	s.tasks.Go(func() { ssh.DiscardRequests(requests) })

	l := &login{server: s, key: secured.Permissions.Extensions[keyExtension]}
	l.log = s.log.With("key", l.key, "from", conn.RemoteAddr().String())
	ctx, end := s.while(ctx, func(now *settings) bool { return now.keys[l.key] })
	defer end()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	if s.logins.take(l.key) {
		defer s.logins.release(l.key)
		l.log.Info("logged in")
		s.tasks.Go(func() { l.keepAlive(ctx, secured) })
	} else {
		l.log.Warn("refusing a login: too many are open")
		end()
	}
	for request := range channels {
		l.open(ctx, string(secured.SessionID()), request)
	}
}

func (s *server) sshConfig() *ssh.ServerConfig {
	sound := ssh.SupportedAlgorithms()
	config := &ssh.ServerConfig{
		Config:        ssh.Config{KeyExchanges: sound.KeyExchanges, Ciphers: sound.Ciphers, MACs: sound.MACs},
		ServerVersion: "SSH-2.0-Muster", PublicKeyAuthAlgorithms: sound.PublicKeyAuths, MaxAuthTries: mostKeysTried,
		PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			fingerprint := ssh.FingerprintSHA256(key)
			if !s.current.Load().keys[fingerprint] {
				return nil, errors.New("the key is not authorized")
			}
			return &ssh.Permissions{Extensions: map[string]string{keyExtension: fingerprint}}, nil
		},
	}
	config.AddHostKey(s.current.Load().hostKey)
	return config
}

// keepAlive ends a connection whose client has gone, or no longer reads.
func (l *login) keepAlive(ctx context.Context, conn ssh.Conn) {
	_ = wait.PollUntilContextCancel(ctx, l.limits.patience, false, func(context.Context) (bool, error) {
		defer time.AfterFunc(l.limits.patience, func() { _ = conn.Close() }).Stop()
		_, _, err := conn.SendRequest("keepalive@openssh.com", true, nil)
		return false, err
	})
}

func (l *login) open(ctx context.Context, holder string, request ssh.NewChannel) {
	serve := map[string]func(context.Context, ssh.NewChannel){"session": l.session, "direct-tcpip": l.tunnel}[request.ChannelType()]
	switch {
	case serve == nil || ctx.Err() != nil:
		_ = request.Reject(ssh.Prohibited, "this jump host only runs `host` commands and leads to its cluster's hosts")
	case !l.channels.take(holder):
		_ = request.Reject(ssh.ResourceShortage, "too many sessions are open on this jump host; close some")
	default:
		l.tasks.Go(func() {
			defer l.channels.release(holder)
			serve(ctx, request)
		})
	}
}
